// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use crate::{
    details,
    handle::{self, HandleOwner, WithHandle},
    object::Object,
    wc::Completions,
    Caller, Details, Device, Driver,
};
use core::mem::ManuallyDrop;
use kernel::{
    error::{from_result, VTABLE_DEFAULT_ERROR},
    prelude::*,
};

/// The way to a CQ's client.
///
/// # Examples
///
/// ```
/// # use rdma::cq;
/// fn interrupt(client: &cq::Handle, overrun: bool) {
///     if overrun { client.fail() } else { client.notify() }
/// }
/// ```
pub type Handle = crate::Handle<raw::ib_cq>;

impl Handle {
    /// Tells the client that its armed CQ has a new entry. It does nothing until the CQ has been
    /// given to a QP or an SRQ.
    pub fn notify(&self) {
        if !self.is_in_use() {
            return;
        }
        // SAFETY: `with` passes a live CQ. The core sets up its handler after our `create`, but
        // before the client can give the CQ to a queue.
        self.with(|cq| unsafe {
            if let Some(handler) = (*cq).comp_handler {
                handler(cq, (*cq).cq_context);
            }
        });
    }

    /// Tells the client that its CQ has failed.
    pub fn fail(&self) {
        // SAFETY: `with` passes a live CQ, and these are its own fields.
        self.with(|cq| unsafe {
            let element = raw::ib_event__bindgen_ty_1 {
                cq: ManuallyDrop::new(cq),
            };
            let (handler, context) = ((*cq).event_handler, (*cq).cq_context);
            handle::raise(
                handler,
                context,
                (*cq).device,
                element,
                raw::IB_EVENT_CQ_ERR,
            );
        });
    }
}

/// How to create a CQ.
///
/// # Examples
///
/// ```
/// # use kernel::prelude::*;
/// # use rdma::cq::Init;
/// fn ring_entries(init: &Init) -> Result<u32> {
///     init.cqe.checked_next_power_of_two().ok_or(EINVAL)
/// }
/// ```
pub struct Init {
    /// The entries that it must hold.
    pub cqe: u32,
    /// Its completion vector, which is one that the device has.
    pub comp_vector: u32,
    /// Whether more than `cqe` must not make it fail.
    pub ignore_overrun: bool,
    /// The way to its client.
    pub handle: Handle,
}

/// What an armed CQ notifies of.
///
/// # Examples
///
/// ```
/// # use rdma::cq::Arm;
/// fn notifies(arm: Arm, solicited: bool) -> bool {
///     arm == Arm::Next || solicited
/// }
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arm {
    /// The next solicited receive or error.
    Solicited,
    /// The next entry.
    Next,
}

/// The driver's part of a CQ.
///
/// # Examples
///
/// ```
/// # use kernel::prelude::*;
/// # use rdma::{cq, wc::Completions, Caller, Device, Driver};
/// struct EmptyCq(u32);
///
/// #[vtable]
/// impl<T: Driver> cq::Operations<T> for EmptyCq {
/// #   type OwnerModule = T::OwnerModule;
///     fn create(_: &Device<T>, init: cq::Init, _: Option<Caller<'_, T>>) -> Result<Self> {
///         Ok(Self(init.cqe))
///     }
///
///     fn capacity(&self) -> u32 {
///         self.0
///     }
///
///     fn poll(&self, _: &mut Completions<'_>) -> Result {
///         Ok(())
///     }
///
///     fn arm(&self, _: cq::Arm) -> Result<bool> {
///         Ok(false)
///     }
/// }
/// ```
#[vtable]
pub trait Operations<T: Driver>: Send + Sync + Sized {
    /// Creates one, for a program or for the kernel.
    fn create(device: &Device<T>, init: Init, caller: Option<Caller<'_, T>>) -> Result<Self>;

    /// The entries that it holds, at least as many as were asked for.
    fn capacity(&self) -> u32;

    /// Moves a kernel client's completions into `completions`, until that is full.
    fn poll(&self, completions: &mut Completions<'_>) -> Result;

    /// Asks for a notification for a kernel client. Returns whether an entry is waiting already.
    fn arm(&self, arm: Arm) -> Result<bool>;

    /// Serves a program's `REQ_NOTIFY_CQ` command. Without it, programs cannot send one.
    fn arm_for_program(&self, _arm: Arm) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Gives what only the driver knows of it.
    fn describe(&self, _details: &mut Details) -> Result {
        Ok(())
    }
}

type RawCq<T> = Object<raw::ib_cq, WithHandle<raw::ib_cq, <T as Driver>::Cq>>;

/// The driver's part of a CQ that a client gives to a QP or an SRQ.
///
/// # Safety
///
/// `cq` must be null, or a created CQ of `T` that is not destroyed during `'a`.
pub(crate) unsafe fn data<'a, T: Driver>(cq: *mut raw::ib_cq) -> Result<&'a T::Cq> {
    // SAFETY: By the safety requirement.
    let cq = unsafe { RawCq::<T>::optional(cq) }.ok_or(EINVAL)?;
    cq.owner.mark_in_use();
    Ok(&cq.data)
}

pub(crate) const fn install<T: Driver>(ops: &mut raw::ib_device_ops) {
    ops.size_ib_cq = RawCq::<T>::SIZE;
    ops.fill_res_cq_entry = Some(describe::<T>);
    ops.create_cq = Some(create::<T>);
    ops.destroy_cq = Some(destroy_with_status::<T>);
    ops.pre_destroy_cq = Some(silence::<T>);
    ops.post_destroy_cq = Some(destroy::<T>);
    ops.poll_cq = Some(poll::<T>);
    ops.req_notify_cq = Some(arm::<T>);
}

/// # Safety
///
/// Only the core may call this, as `T`'s `create_cq`.
unsafe extern "C" fn create<T: Driver>(
    cq: *mut raw::ib_cq,
    init: *const raw::ib_cq_init_attr,
    command: *mut raw::uverbs_attr_bundle,
) -> c_int {
    const IGNORE_OVERRUN: u32 = raw::IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN;

    // SAFETY: The core has set the device, and passes null or the running command.
    let (device, init, caller) = unsafe {
        let udata = (!command.is_null()).then(|| raw::qedr_rs_bundle_udata(command));
        let caller = udata.and_then(|udata| Caller::from_raw(udata));
        (Device::<T>::from_raw((*cq).device), &*init, caller)
    };
    let created = || {
        if init.flags & !IGNORE_OVERRUN != 0 {
            return Err(EOPNOTSUPP);
        }
        // SAFETY: The device is live, and this field no longer changes.
        if init.comp_vector >= unsafe { (*device.as_raw()).num_comp_vectors } as u32 {
            return Err(EINVAL);
        }
        // SAFETY: The owner is dropped here or with the CQ's data, so before the CQ is freed.
        let owner = unsafe { HandleOwner::new(cq) }?;
        let init = Init {
            cqe: init.cqe,
            comp_vector: init.comp_vector,
            ignore_overrun: init.flags & IGNORE_OVERRUN != 0,
            handle: owner.handle(),
        };
        let asked = init.cqe;
        let data = T::Cq::create(device, init, caller)?;
        let capacity = Some(data.capacity()).filter(|&capacity| capacity >= asked);
        // SAFETY: Nobody reads this field before we return.
        unsafe { (*cq).cqe = capacity.ok_or(EINVAL)?.try_into()? };
        Ok(WithHandle { owner, data })
    };
    // SAFETY: The CQ is being created.
    unsafe { RawCq::<T>::init_with_handle(cq, created()) }
}

/// Keeps a late interrupt from queueing the core's poll work again after it has been cancelled.
///
/// # Safety
///
/// Only the core may call this, as `T`'s `pre_destroy_cq`.
unsafe extern "C" fn silence<T: Driver>(cq: *mut raw::ib_cq) -> c_int {
    // SAFETY: The CQ is live.
    unsafe { RawCq::<T>::data(cq) }.owner.revoke();
    0
}

/// # Safety
///
/// Only the core may call this, as `T`'s `post_destroy_cq`.
unsafe extern "C" fn destroy<T: Driver>(cq: *mut raw::ib_cq) {
    // SAFETY: The CQ is being destroyed.
    unsafe {
        RawCq::<T>::data(cq).owner.revoke();
        RawCq::<T>::unlist(cq, Device::<T>::from_raw((*cq).device).details_lock());
        RawCq::<T>::destroy(cq);
    }
}

/// # Safety
///
/// Only the core may call this, as `T`'s `destroy_cq`.
unsafe extern "C" fn destroy_with_status<T: Driver>(
    cq: *mut raw::ib_cq,
    _: *mut raw::ib_udata,
) -> c_int {
    // SAFETY: The CQ is being destroyed, and the core calls only one of the two callbacks.
    unsafe { destroy::<T>(cq) };
    0
}

/// # Safety
///
/// Only a client may call this, as `T`'s `poll_cq`.
unsafe extern "C" fn poll<T: Driver>(
    cq: *mut raw::ib_cq,
    room: c_int,
    entries: *mut raw::ib_wc,
) -> c_int {
    // SAFETY: The client passes its live CQ, and room for so many entries.
    let (data, mut completions) = unsafe {
        (
            &RawCq::<T>::data(cq).data,
            Completions::new(cq, entries, room.max(0) as usize),
        )
    };
    match data.poll(&mut completions) {
        Err(error) if completions.count() == 0 => error.to_errno(),
        _ => completions.count() as c_int,
    }
}

/// # Safety
///
/// Only a client may call this, as `T`'s `req_notify_cq`.
unsafe extern "C" fn arm<T: Driver>(cq: *mut raw::ib_cq, flags: raw::ib_cq_notify_flags) -> c_int {
    // SAFETY: The client passes its live CQ, whose owner does not change.
    let (data, is_programs) = unsafe { (&RawCq::<T>::data(cq).data, !(*cq).uobject.is_null()) };
    from_result(|| {
        let arm = match flags & raw::IB_CQ_SOLICITED_MASK {
            0 => return Err(EINVAL),
            raw::IB_CQ_SOLICITED => Arm::Solicited,
            _ => Arm::Next,
        };
        if T::Cq::HAS_ARM_FOR_PROGRAM && is_programs {
            return data.arm_for_program(arm).and(Ok(0));
        }
        Ok((data.arm(arm)? && flags & raw::IB_CQ_REPORT_MISSED_EVENTS != 0).into())
    })
}

/// # Safety
///
/// Only the core may call this, as `T`'s `fill_res_cq_entry`.
unsafe extern "C" fn describe<T: Driver>(message: *mut raw::sk_buff, cq: *mut raw::ib_cq) -> c_int {
    // SAFETY: This is that callback, and `destroy` unlists the object.
    unsafe {
        let object = (Device::<T>::from_raw((*cq).device), cq);
        details::fill(
            message,
            object,
            |it: &WithHandle<raw::ib_cq, T::Cq>, details| it.data.describe(details),
        )
    }
}
