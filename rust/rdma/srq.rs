// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues.

use crate::{
    cq, details,
    handle::{self, HandleOwner, WithHandle},
    object::Object,
    pd,
    wr::{list::QueueId, RecvList},
    xrcd::RawXrcd,
    Caller, Details, Device, Driver, Udata,
};
use core::mem::ManuallyDrop;
use kernel::{
    error::{from_result, VTABLE_DEFAULT_ERROR},
    prelude::*,
};

/// What can happen to an SRQ.
///
/// # Examples
///
/// ```
/// # use rdma::srq::Event;
/// fn event(remaining: u32, limit: u32) -> Option<Event> {
///     (remaining < limit).then_some(Event::LimitReached)
/// }
/// ```
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Event {
    /// It has fallen below its limit, which is no longer armed.
    LimitReached = raw::IB_EVENT_SRQ_LIMIT_REACHED,
    /// It has had an error.
    Error = raw::IB_EVENT_SRQ_ERR,
}

/// The way to an SRQ's client.
///
/// # Examples
///
/// ```
/// # use rdma::srq;
/// fn interrupt(client: &srq::Handle) {
///     client.raise(srq::Event::LimitReached);
/// }
/// ```
pub type Handle = crate::Handle<raw::ib_srq>;

impl Handle {
    /// Tells the client of `event`.
    pub fn raise(&self, event: Event) {
        // SAFETY: `with` passes a live SRQ, and these are its own fields.
        self.with(|srq| unsafe {
            let element = raw::ib_event__bindgen_ty_1 {
                srq: ManuallyDrop::new(srq),
            };
            let (handler, context) = ((*srq).event_handler, (*srq).srq_context);
            handle::raise(handler, context, (*srq).device, element, event as u32);
        });
    }
}

/// The size of an SRQ.
///
/// # Examples
///
/// ```
/// # use rdma::srq::Capacity;
/// fn ring_bytes(capacity: Capacity) -> Option<u32> {
///     capacity.max_wr.checked_mul(capacity.max_sge)?.checked_mul(16)
/// }
/// ```
#[derive(Clone, Copy)]
pub struct Capacity {
    /// How many requests it holds.
    pub max_wr: u32,
    /// How many buffers each can have.
    pub max_sge: u32,
}

/// How to create an SRQ.
///
/// # Examples
///
/// ```
/// # use kernel::prelude::*;
/// # use rdma::{srq::Init, wr::Pool, Driver};
/// fn pool<T: Driver>(init: &Init<'_, T>) -> Result<Pool<()>> {
///     Pool::new(init.handle.clone(), init.capacity.max_wr)
/// }
/// ```
pub struct Init<'a, T: Driver> {
    /// The domain of its buffers.
    pub pd: &'a T::Pd,
    /// Its least size.
    pub capacity: Capacity,
    /// For an XRC SRQ, its domain and its CQ.
    pub xrc: Option<(&'a T::Xrcd, &'a T::Cq)>,
    /// The way to its client.
    pub handle: Handle,
}

/// The driver's part of an SRQ. It cannot be resized.
///
/// # Examples
///
/// ```
/// # use kernel::prelude::*;
/// # use rdma::{srq, Caller, Device, Driver};
/// struct MySrq(srq::Capacity);
///
/// #[vtable]
/// impl<T: Driver> srq::Operations<T> for MySrq {
/// #   type OwnerModule = T::OwnerModule;
///     fn create(_: &Device<T>, init: srq::Init<'_, T>, _: Option<Caller<'_, T>>) -> Result<Self> {
///         Ok(Self(init.capacity))
///     }
///
///     fn capacity(&self) -> srq::Capacity {
///         self.0
///     }
/// }
/// ```
#[vtable]
pub trait Operations<T: Driver>: Send + Sync + Sized {
    /// Creates one, for a program or for the kernel.
    fn create(
        _device: &Device<T>,
        _init: Init<'_, T>,
        _caller: Option<Caller<'_, T>>,
    ) -> Result<Self> {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Its size.
    fn capacity(&self) -> Capacity;

    /// The number by which XRC senders name it.
    fn number(&self) -> u32 {
        0
    }

    /// Asks for [`Event::LimitReached`] when fewer than `limit` requests remain.
    fn arm(&self, _limit: u32, _udata: Option<Udata<'_>>) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// The armed limit, or 0.
    fn limit(&self) -> u32 {
        0
    }

    /// Posts a kernel client's requests.
    fn post(&self, _requests: &mut RecvList<'_>) -> Result {
        Err(EOPNOTSUPP)
    }

    /// Gives what only the driver knows of it.
    fn describe(&self, _details: &mut Details) -> Result {
        Ok(())
    }
}

type RawSrq<T> = Object<raw::ib_srq, WithHandle<raw::ib_srq, <T as Driver>::Srq>>;

/// # Safety
///
/// `srq` must be null, or a created SRQ of `T` that is not destroyed during `'a`.
pub(crate) unsafe fn data<'a, T: Driver>(srq: *mut raw::ib_srq) -> Option<&'a T::Srq> {
    // SAFETY: By the safety requirement.
    unsafe { RawSrq::<T>::optional(srq) }.map(|srq| &srq.data)
}

pub(crate) const fn install<T: Driver>(ops: &mut raw::ib_device_ops) {
    if !T::Srq::HAS_CREATE {
        return;
    }
    ops.size_ib_srq = RawSrq::<T>::SIZE;
    ops.fill_res_srq_entry = Some(describe::<T>);
    ops.create_srq = Some(create::<T>);
    ops.destroy_srq = Some(destroy::<T>);
    ops.query_srq = Some(query::<T>);
    ops.post_srq_recv = Some(post::<T>);
    if T::Srq::HAS_ARM {
        ops.modify_srq = Some(modify::<T>);
    }
}

/// # Safety
///
/// Only the core may call this, as `T`'s `destroy_srq`.
unsafe extern "C" fn destroy<T: Driver>(srq: *mut raw::ib_srq, _: *mut raw::ib_udata) -> c_int {
    // SAFETY: The SRQ is being destroyed.
    unsafe {
        RawSrq::<T>::data(srq).owner.revoke();
        RawSrq::<T>::unlist(srq, Device::<T>::from_raw((*srq).device).details_lock());
        RawSrq::<T>::destroy(srq);
    }
    0
}

/// # Safety
///
/// Only the core may call this, as `T`'s `create_srq`.
unsafe extern "C" fn create<T: Driver>(
    srq: *mut raw::ib_srq,
    init: *mut raw::ib_srq_init_attr,
    udata: *mut raw::ib_udata,
) -> c_int {
    // SAFETY: The core holds the domain, lends us `init`, and passes null or the command's `udata`.
    let ((device, pd), init, caller) = unsafe {
        (
            pd::parts::<T>((*srq).pd),
            &mut *init,
            Caller::from_raw(udata),
        )
    };
    let created = || {
        let xrc = match init.srq_type {
            raw::IB_SRQT_BASIC => None,
            // SAFETY: For this type the union holds the domain. The core holds it and the CQ.
            raw::IB_SRQT_XRC => Some(unsafe {
                let domain = RawXrcd::<T>::optional(init.ext.__bindgen_anon_1.xrc.xrcd);
                (domain.ok_or(EINVAL)?, cq::data::<T>(init.ext.cq)?)
            }),
            _ => return Err(EOPNOTSUPP),
        };
        // SAFETY: The owner is dropped here or with the SRQ's data, so before the SRQ is freed.
        let owner = unsafe { HandleOwner::new(srq) }?;
        let asked = Init {
            pd,
            capacity: Capacity {
                max_wr: init.attr.max_wr,
                max_sge: init.attr.max_sge,
            },
            xrc,
            handle: owner.handle(),
        };
        let data = T::Srq::create(device, asked, caller)?;
        Capacity {
            max_wr: init.attr.max_wr,
            max_sge: init.attr.max_sge,
        } = data.capacity();
        if xrc.is_some() {
            // SAFETY: For this type the union is `xrc`, and nobody reads it before we return.
            unsafe { (*(*srq).ext.__bindgen_anon_1.xrc).srq_num = data.number() };
        }
        Ok(WithHandle { owner, data })
    };
    // SAFETY: The SRQ is being created.
    unsafe { RawSrq::<T>::init_with_handle(srq, created()) }
}

/// # Safety
///
/// Only the core may call this, as `T`'s `modify_srq`.
unsafe extern "C" fn modify<T: Driver>(
    srq: *mut raw::ib_srq,
    attributes: *mut raw::ib_srq_attr,
    mask: raw::ib_srq_attr_mask,
    udata: *mut raw::ib_udata,
) -> c_int {
    from_result(|| match mask {
        0 => Ok(0),
        raw::IB_SRQ_LIMIT => {
            // SAFETY: The core passes a live SRQ, attributes with the limit set, and null or
            // the command's `udata`.
            let (srq, limit, udata) = unsafe {
                (
                    RawSrq::<T>::data(srq),
                    (*attributes).srq_limit,
                    Udata::from_raw(udata),
                )
            };
            srq.data.arm(limit, udata).and(Ok(0))
        }
        _ => Err(EINVAL),
    })
}

/// # Safety
///
/// Only the core may call this, as `T`'s `query_srq`.
unsafe extern "C" fn query<T: Driver>(
    srq: *mut raw::ib_srq,
    attributes: *mut raw::ib_srq_attr,
) -> c_int {
    // SAFETY: The core passes a live SRQ.
    let srq = &unsafe { RawSrq::<T>::data(srq) }.data;
    let Capacity { max_wr, max_sge } = srq.capacity();
    let answer = raw::ib_srq_attr {
        max_wr,
        max_sge,
        srq_limit: srq.limit(),
    };
    // SAFETY: The core passes room for the answer.
    unsafe { attributes.write(answer) };
    0
}

/// # Safety
///
/// Only a client may call this, as `T`'s `post_srq_recv`.
unsafe extern "C" fn post<T: Driver>(
    srq: *mut raw::ib_srq,
    first: *const raw::ib_recv_wr,
    bad_wr: *mut *const raw::ib_recv_wr,
) -> c_int {
    // SAFETY: The client passes its live SRQ, a valid list, and room for a pointer.
    unsafe {
        let mut requests = RecvList::new(QueueId::srq(srq), first);
        let result = RawSrq::<T>::data(srq).data.post(&mut requests);
        requests.finish(result, bad_wr)
    }
}

/// # Safety
///
/// Only the core may call this, as `T`'s `fill_res_srq_entry`.
unsafe extern "C" fn describe<T: Driver>(
    message: *mut raw::sk_buff,
    srq: *mut raw::ib_srq,
) -> c_int {
    // SAFETY: This is that callback, and `destroy` unlists the object.
    unsafe {
        let object = (Device::<T>::from_raw((*srq).device), srq);
        details::fill(
            message,
            object,
            |it: &WithHandle<raw::ib_srq, T::Srq>, details| it.data.describe(details),
        )
    }
}
