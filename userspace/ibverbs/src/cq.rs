// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Creating, arming and destroying completion queues.

use core::ffi::c_int;
use core::ptr::null_mut;

use hsi::doorbell::Arm;

use crate::command::Creation;
use crate::error::{self, check, require};
use crate::fatal::Extended;
use crate::object::{Blank, Object};
use crate::poll::{self, CqData, CqObject};
use crate::{
    context, CompletionQueue, Control, DeviceFile, Domain, Errno, Provider, Result, Shared,
};

/// A reference to a CQ, whose provider's part is `T`.
///
/// It cannot be cloned: a CQ may have no lock, so only a verb that concerns it may reach it.
pub struct Cq<T>(Shared<CqObject<T>>);

impl<T: CompletionQueue> Cq<T> {
    /// # Safety
    ///
    /// `cq` must be null, or a live one of a provider whose part is `T`.
    pub(crate) unsafe fn of(cq: *mut sys::ibv_cq) -> Option<Self> {
        // SAFETY: The caller's promise.
        unsafe { Object::share(cq) }.map(Self)
    }

    /// Runs `action` under the CQ's lock.
    pub fn with<R>(&self, control: &mut Control, action: impl FnOnce(&mut T) -> R) -> R {
        self.0.with(control, action)
    }
}

/// The command that creates a CQ.
pub struct CreateCq<'a> {
    /// The entries that the program asks for.
    pub cqe: u32,
    /// Whether it asks for `IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN`. The kernel is not told.
    pub ignore_overrun: bool,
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
        // SAFETY: The context is open for as long as the command lives.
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
        // SAFETY: The pointers are the program's and a new header, and the buffers have the sizes
        // that are passed.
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
    // SAFETY: The verbs contract.
    unsafe { create::<P>(context, &asked, false) }.cast()
}

unsafe extern "C" fn create_cq_ex<P: Provider>(
    context: *mut sys::ibv_context,
    asked: *mut sys::ibv_cq_init_attr_ex,
) -> *mut sys::ibv_cq_ex {
    // SAFETY: The verbs contract.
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
    // SAFETY: The caller's promise. The fields after the mask are read only if it names them. The
    // new header is ours alone, outlives its listing, and is destroyed only if the kernel has
    // created its CQ.
    error::pointer(|| unsafe {
        let (mask, channel) = ((*asked).comp_mask, (*asked).channel);
        require(mask & !(FLAGS | PD) == 0, Errno::INVALID)?;
        let flags = if mask & FLAGS != 0 { (*asked).flags } else { 0 };
        require(
            flags & !(SINGLE_THREADED | IGNORE_OVERRUN) == 0,
            Errno::UNSUPPORTED,
        )?;
        require(
            (*asked).wc_flags & !u64::from(sys::IBV_WC_STANDARD_FLAGS) == 0,
            Errno::UNSUPPORTED,
        )?;
        let pd = if mask & PD != 0 {
            (*asked).parent_domain
        } else {
            null_mut()
        };
        require(mask & PD == 0 || !pd.is_null(), Errno::INVALID)?;
        let (domain, ignore_overrun) = (Domain::of(pd), flags & IGNORE_OVERRUN != 0);

        let blank = Blank::<sys::ibv_cq_ex, CqData<P::Cq>>::new()?;
        // Events are commonly fetched by a thread of their own, so a channel keeps the lock.
        let threaded = flags & SINGLE_THREADED == 0 && domain.is_threaded() || !channel.is_null();
        let listing = extended.then(|| {
            poll::extend::<P::Cq>(&mut *blank.header(), threaded, ignore_overrun);
            context::health::<P>(context).list(Extended::Cq(blank.header()))
        });
        let (header, listing) = (blank.header().cast(), listing.transpose()?);
        let mut command = CreateCq {
            cqe: (*asked).cqe,
            ignore_overrun,
            domain: &domain,
            context,
            channel,
            vector: (*asked).comp_vector as c_int,
            header,
            creation: Creation::default(),
        };
        let created = context::provider::<P>(context).create_cq(&mut command);
        let (queue, ring) = command
            .creation
            .settle(created, || sys::ibv_cmd_destroy_cq(header))?;
        Ok(blank.finish(CqData::new(queue, ring.0, threaded, listing, domain)))
    })
}

unsafe extern "C" fn destroy_cq<T: CompletionQueue>(cq: *mut sys::ibv_cq) -> c_int {
    // SAFETY: The verbs contract: the CQ is ours, and is not used again after a success.
    error::code(|| unsafe {
        check(sys::ibv_cmd_destroy_cq(cq)).map(|()| CqObject::<T>::release(cq))
    })
}

unsafe extern "C" fn arm<T: CompletionQueue>(cq: *mut sys::ibv_cq, solicited_only: c_int) -> c_int {
    let arm = if solicited_only == 0 {
        Arm::Next
    } else {
        Arm::Solicited
    };
    // SAFETY: The verbs contract, and the program does not call from under a lock.
    unsafe { CqObject::<T>::of(cq).with(&mut Control::new(), |queue| queue.arm(arm)) };
    0
}

unsafe extern "C" fn notified<T: CompletionQueue>(cq: *mut sys::ibv_cq) {
    // SAFETY: The verbs contract, and the program does not call from under a lock.
    unsafe { CqObject::<T>::of(cq).with(&mut Control::new(), T::notified) }
}
