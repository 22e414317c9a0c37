// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Creating, arming and destroying completion queues.

use core::ffi::c_int;
use core::ptr::null_mut;

use crate::command::Creation;
use crate::error::{self, check};
use crate::object::{Object, UninitObject};
use crate::poll::{self, CqData, CqObject};
use crate::{context, Arc, CompletionQueue, DeviceFile, Domain, Provider, Result};

/// A reference to a CQ, whose provider's part is `T`.
pub struct Cq<T>(Arc<CqObject<T>>);

impl<T> Clone for Cq<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: CompletionQueue> Cq<T> {
    /// # Safety
    ///
    /// `cq` must be null, or a live one of a provider whose part is `T`.
    pub(crate) unsafe fn of(cq: *mut sys::ibv_cq) -> Option<Self> {
        // SAFETY: The caller promises null or a live CQ of such a provider, which `create` has made
        // a `CqObject<T>`.
        unsafe { Object::share(cq) }.map(Self)
    }

    /// Runs `action` under the CQ's lock, in any thread. It must take no other lock.
    pub fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        self.0.with(action)
    }

    /// Has the kernel send the program a completion event now, if its driver can.
    pub fn notify(&self) {
        let cq = self.0.header().cast::<sys::ibv_cq>();
        // SAFETY: `self` keeps the header in memory, and `if_open` its context. If the CQ has been
        // destroyed, the command fails or another CQ gets a needless event.
        unsafe { crate::context::if_open((*cq).context, || notify(cq)) }
    }
}

/// Sends the kernel's `req_notify_cq`. A provider that arms by a doorbell has no other use for that
/// command, so its driver can take it as a request for the event.
///
/// # Safety
///
/// `cq` must be allocated, and its context open.
unsafe fn notify(cq: *mut sys::ibv_cq) {
    // SAFETY: The command reads only the CQ's handle and its context, which the caller promises are
    // there.
    unsafe { sys::ibv_cmd_req_notify_cq(cq, 0) };
}

/// The command that creates a CQ.
pub struct CreateCq<'a> {
    /// The entries that the program asks for.
    pub cqe: u32,
    /// Whether it asks for `IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN`. The kernel is not told.
    pub ignore_overrun: bool,
    /// Whether it will have the calls of extended polling.
    pub extended: bool,
    /// Where the ring is to come from.
    pub domain: &'a Domain,
    context: *mut sys::ibv_context,
    channel: *mut sys::ibv_comp_channel,
    vector: c_int,
    header: *mut sys::ibv_cq,
    creation: Creation,
}

impl CreateCq<'_> {
    /// The context's file.
    pub fn file(&self) -> DeviceFile<'_> {
        // SAFETY: `create` makes this command only with an open context, which by the verbs
        // contract stays open during the verb. The result borrows the command.
        unsafe { DeviceFile::new((*self.context).cmd_fd) }
    }

    /// Has the kernel create a CQ of `real` entries. The program is told `reported`.
    pub fn execute<const N: usize, const M: usize, R: From<[u8; M]>>(
        &mut self,
        real: u32,
        reported: u32,
        request: impl Into<[u8; N]>,
    ) -> Result<R> {
        let Self {
            context,
            channel,
            vector,
            header,
            ..
        } = *self;
        // SAFETY: By the verbs contract the context is open and the channel is null or live.
        // `create` keeps the header allocated and to itself while the command exists. `execute`
        // passes buffers of the sizes that it gives.
        self.creation.execute(request, |a, b, c, d| unsafe {
            let code =
                sys::ibv_cmd_create_cq(context, real as c_int, channel, vector, header, a, b, c, d);
            (*header).cqe = reported as c_int;
            code
        })
    }
}

pub(crate) fn install<P: Provider>(operations: &mut sys::verbs_context_ops) {
    operations.create_cq = Some(create_cq::<P>);
    operations.create_cq_ex = Some(create_cq_ex::<P>);
    operations.destroy_cq = Some(destroy_cq::<P::Cq>);
    operations.resize_cq = Some(resize_cq::<P::Cq>);
    operations.req_notify_cq = Some(arm::<P::Cq>);
    operations.cq_event = Some(notified::<P::Cq>);
}

unsafe extern "C" fn create_cq<P: Provider>(
    context: *mut sys::ibv_context,
    cqe: c_int,
    channel: *mut sys::ibv_comp_channel,
    vector: c_int,
) -> *mut sys::ibv_cq {
    let asked = sys::ibv_cq_init_attr_ex {
        cqe: cqe as u32,
        channel,
        comp_vector: vector as u32,
        ..Default::default()
    };
    // SAFETY: libibverbs passes an open context of `P`, and by the verbs contract the channel is
    // null or live. `asked` is a local whose mask names no more.
    unsafe { create::<P>(context, &asked, false) }.cast()
}

unsafe extern "C" fn create_cq_ex<P: Provider>(
    context: *mut sys::ibv_context,
    asked: *mut sys::ibv_cq_init_attr_ex,
) -> *mut sys::ibv_cq_ex {
    // SAFETY: libibverbs passes an open context of `P`, and by the verbs contract `asked` and the
    // objects that it names are valid.
    unsafe { create::<P>(context, asked, true) }
}

/// # Safety
///
/// The arguments must be valid under the verbs contract.
unsafe fn create<P: Provider>(
    context: *mut sys::ibv_context,
    asked: *const sys::ibv_cq_init_attr_ex,
    extended: bool,
) -> *mut sys::ibv_cq_ex {
    const FLAGS: u32 = sys::IBV_CQ_INIT_ATTR_MASK_FLAGS;
    const PD: u32 = sys::IBV_CQ_INIT_ATTR_MASK_PD;
    const SINGLE_THREADED: u32 = sys::IBV_CREATE_CQ_ATTR_SINGLE_THREADED;
    const IGNORE_OVERRUN: u32 = sys::IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN;
    // SAFETY: The caller promises an open context of `P`, and that `asked` and the objects that it
    // names are valid. An older program's struct ends at the mask, so later fields are read only if
    // that names them. No other thread has the new header, and `complete` destroys it only if the
    // kernel has created its CQ. `threaded` is false only on the program's promise and if
    // `can_be_biased`.
    error::pointer(|| unsafe {
        let (mask, channel) = ((*asked).comp_mask, (*asked).channel);
        ensure!(
            mask & !(FLAGS | PD) == 0,
            INVALID,
            "a CQ's comp_mask may have {:#x}, not {mask:#x}",
            FLAGS | PD
        );
        let flags = if mask & FLAGS != 0 { (*asked).flags } else { 0 };
        ensure!(
            flags & !(SINGLE_THREADED | IGNORE_OVERRUN) == 0,
            UNSUPPORTED,
            "a CQ's flags may be SINGLE_THREADED and IGNORE_OVERRUN, not {flags:#x}"
        );
        let wc_flags = (*asked).wc_flags;
        ensure!(
            wc_flags & !u64::from(sys::IBV_WC_STANDARD_FLAGS) == 0,
            UNSUPPORTED,
            "a CQ's wc_flags may be IBV_WC_STANDARD_FLAGS ({:#x}), not {wc_flags:#x}",
            sys::IBV_WC_STANDARD_FLAGS
        );
        let (vector, vectors) = ((*asked).comp_vector as c_int, (*context).num_comp_vectors);
        ensure!(
            (0..vectors.max(1)).contains(&vector),
            INVALID,
            "the device has {vectors} completion vectors, and no vector {vector}"
        );
        let pd = if mask & PD != 0 {
            (*asked).parent_domain
        } else {
            null_mut()
        };
        ensure!(
            mask & PD == 0 || !pd.is_null(),
            INVALID,
            "a CQ's parent_domain is null"
        );
        let (domain, ignore_overrun) = (Domain::of(pd), flags & IGNORE_OVERRUN != 0);

        let uninit = UninitObject::<sys::ibv_cq_ex, CqData<P::Cq>>::new()?;
        // With a channel, arming is frequent and commonly done by a thread of its own.
        let one_poller = flags & SINGLE_THREADED != 0 || !domain.is_threaded();
        let threaded = !(one_poller && channel.is_null() && poll::can_be_biased());
        if extended {
            poll::extend::<P>(&mut *uninit.header());
        }
        let header = uninit.header().cast();
        let mut command = CreateCq {
            cqe: (*asked).cqe,
            ignore_overrun,
            extended,
            domain: &domain,
            context,
            channel,
            vector,
            header,
            creation: Creation::default(),
        };
        let created = context::provider::<P>(context).create_cq(&mut command);
        let (queue, ring) = command
            .creation
            .complete(created, || sys::ibv_cmd_destroy_cq(header))?;
        Ok(uninit.finish(CqData::new(queue, ring, threaded, domain)))
    })
}

unsafe extern "C" fn destroy_cq<T: CompletionQueue>(cq: *mut sys::ibv_cq) -> c_int {
    // SAFETY: By the verbs contract the CQ is a live one of ours, and the program does not use it
    // after a successful destroy, so its reference is ours to release.
    error::code(|| unsafe {
        check(sys::ibv_cmd_destroy_cq(cq)).map(|()| CqObject::<T>::release(cq))
    })
}

unsafe extern "C" fn arm<T: CompletionQueue>(cq: *mut sys::ibv_cq, solicited_only: c_int) -> c_int {
    // SAFETY: By the verbs contract the CQ is a live one of ours, so a `CqObject<T>`, and its
    // context is open.
    unsafe {
        if CqObject::<T>::of(cq).with_ring_unchanged(|queue| queue.arm(solicited_only != 0)) {
            notify(cq);
        }
    }
    0
}

unsafe extern "C" fn notified<T: CompletionQueue>(cq: *mut sys::ibv_cq) {
    // SAFETY: libibverbs passes the CQ of an event that the program has yet to acknowledge, and a
    // destroy waits for that. `create` made it a `CqObject<T>`.
    unsafe { CqObject::<T>::of(cq).with_ring_unchanged(T::notified) }
}

unsafe extern "C" fn resize_cq<T: CompletionQueue>(cq: *mut sys::ibv_cq, cqe: c_int) -> c_int {
    error::code(|| {
        ensure!(cqe > 0, INVALID, "a CQ has at least 1 entry, not {cqe}");
        // SAFETY: By the verbs contract the CQ is a live one of ours, and this verb may write its
        // `cqe`. The CQ's lock keeps two such writes apart.
        unsafe {
            CqObject::<T>::of(cq).with(|queue| {
                (*cq).cqe = queue.resize(cqe as u32)? as c_int;
                Ok(())
            })
        }
    })
}
