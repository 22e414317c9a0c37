// SPDX-License-Identifier: GPL-2.0

//! Queue pairs.

mod attributes;
mod handler;
mod init;

pub use attributes::{Attributes, Modify, Report, State};
pub use handler::{Event, EventHandler};
pub use init::{Capacity, Init, Type};

use crate::{
    details,
    handle::HandleOwner,
    object::Object,
    wr::{list::QueueId, RecvList, SendList},
    Caller, Details, Device, Driver, Udata,
};
use handler::EventHandlerOwner;
use kernel::{error::from_result, prelude::*};

/// The driver's part of a QP.
///
/// # Examples
///
/// ```
/// # use kernel::prelude::*;
/// # use rdma::{qp::{self, Operations}, Driver};
/// // `samples/rdma_null/qp.rs` has a whole implementation.
/// fn is_ready<T: Driver>(qp: &T::Qp) -> Result<bool> {
///     Ok(qp.query()?.state == qp::State::Rts)
/// }
/// ```
#[vtable]
pub trait Operations<T: Driver>: Send + Sync + Sized {
    /// Creates one. There is no `caller` for a kernel client, and none for an XRC target.
    fn create(device: &Device<T>, init: Init<'_, T>, caller: Option<Caller<'_, T>>)
        -> Result<Self>;

    /// The number by which packets name it.
    fn number(&self) -> u32;

    /// Its size, at least what was asked for.
    fn capacity(&self) -> Capacity;

    /// Changes its state or attributes. Two calls can overlap.
    fn modify(&self, device: &Device<T>, modify: &Modify, udata: Option<Udata<'_>>) -> Result;

    /// Its state and attributes.
    fn query(&self) -> Result<Report>;

    /// Posts a kernel client's sends.
    fn post_send(&self, requests: &mut SendList<'_, T>) -> Result;

    /// Posts a kernel client's receives.
    fn post_recv(&self, requests: &mut RecvList<'_>) -> Result;

    /// Gives what only the driver knows of it.
    fn describe(&self, _details: &mut Details) -> Result {
        Ok(())
    }
}

/// The driver's data, and the ways to the QP that are shut before that is dropped.
struct Parts<D> {
    events: EventHandlerOwner,
    owner: HandleOwner<raw::ib_qp>,
    data: D,
}

type RawQp<T> = Object<raw::ib_qp, Parts<<T as Driver>::Qp>>;

/// # Safety
///
/// `qp` must be a created QP of `T` that is not destroyed during `'a`.
pub(crate) unsafe fn data<'a, T: Driver>(qp: *mut raw::ib_qp) -> &'a T::Qp {
    // SAFETY: By the safety requirement.
    &unsafe { RawQp::<T>::data(qp) }.data
}

/// Notes that the QP's client has it, since that is connecting it.
///
/// # Safety
///
/// As for [`data`].
pub(crate) unsafe fn mark_in_use<T: Driver>(qp: *mut raw::ib_qp) {
    // SAFETY: By the safety requirement.
    unsafe { RawQp::<T>::data(qp) }.owner.mark_in_use();
}

pub(crate) const fn install<T: Driver>(ops: &mut raw::ib_device_ops) {
    ops.size_ib_qp = RawQp::<T>::SIZE;
    ops.fill_res_qp_entry = Some(describe::<T>);
    ops.create_qp = Some(create::<T>);
    ops.destroy_qp = Some(destroy::<T>);
    ops.modify_qp = Some(modify::<T>);
    ops.query_qp = Some(query::<T>);
    ops.post_send = Some(post_send::<T>);
    ops.post_recv = Some(post_recv::<T>);
}

/// # Safety
///
/// Only the core may call this, as `T`'s `create_qp`.
unsafe extern "C" fn create<T: Driver>(
    qp: *mut raw::ib_qp,
    init: *mut raw::ib_qp_init_attr,
    udata: *mut raw::ib_udata,
) -> c_int {
    // SAFETY: The core has set the device.
    let device = unsafe { Device::<T>::from_raw((*qp).device) };
    let created = || {
        // SAFETY: The core holds all that the header points to. The owner
        // is dropped here or with the QP's data, so before the QP is freed.
        // After a failure they are dropped from the last, so in the order of `Parts`.
        let (data, owner, events) = unsafe {
            let owner = HandleOwner::new(qp)?;
            let events = EventHandlerOwner::new(owner.handle())?;
            let asked = Init::from_raw(qp, &*init, owner.handle(), events.handler())?;
            // uverbs is ready for a QP's events before it creates it.
            if !udata.is_null() && asked.qp_type != Type::XRC_TGT {
                owner.mark_in_use();
            }
            let data = T::Qp::create(device, asked, Caller::from_raw(udata))?;
            (data, owner, events)
        };
        // SAFETY: The core lends us both until we return. Nothing fails after the QP is in the table,
        // and `destroy` removes it.
        unsafe {
            // The MAD layer indexes an array with the numbers of its two QPs.
            (*qp).qp_num = match (*qp).qp_type {
                raw::IB_QPT_SMI => 0,
                raw::IB_QPT_GSI => 1,
                _ => data.number(),
            };
            let capacity = data.capacity();
            if udata.is_null()
                && (*qp).qp_type != raw::IB_QPT_XRC_TGT
                && !capacity.suits(&(*init).cap)
            {
                return Err(EINVAL);
            }
            capacity.fill(&mut (*init).cap);
            if device.is_iwarp() {
                device.iw_qps().insert((*qp).qp_num, qp)?;
            }
        }
        Ok(Parts {
            events,
            owner,
            data,
        })
    };
    // SAFETY: The QP is being created.
    let status = unsafe { RawQp::<T>::init(qp, created()) };
    if status == 0 {
        // SAFETY: The data is initialised, and `destroy` closes both before it drops that.
        unsafe {
            RawQp::<T>::data(qp).events.open();
            if device.is_iwarp() {
                device.iw_qps().open((*qp).qp_num);
            }
        }
    }
    status
}

/// # Safety
///
/// Only the core may call this, as `T`'s `destroy_qp`.
unsafe extern "C" fn destroy<T: Driver>(qp: *mut raw::ib_qp, _udata: *mut raw::ib_udata) -> c_int {
    // SAFETY: The QP is being destroyed. Only `iw_cm` and a running event handler may still call its
    // verbs, and both are waited for.
    unsafe {
        let device = Device::<T>::from_raw((*qp).device);
        if device.is_iwarp() {
            device.iw_qps().remove((*qp).qp_num);
        }
        RawQp::<T>::data(qp).events.close();
        RawQp::<T>::unlist(qp, device.details_lock());
        RawQp::<T>::destroy(qp);
    }
    0
}

/// # Safety
///
/// Only the core may call this, as `T`'s `modify_qp`.
unsafe extern "C" fn modify<T: Driver>(
    qp: *mut raw::ib_qp,
    attributes: *mut raw::ib_qp_attr,
    mask: c_int,
    udata: *mut raw::ib_udata,
) -> c_int {
    from_result(|| {
        // SAFETY: The core passes a live QP, the attributes that `mask` names, and null or the
        // command's `udata`.
        let (device, Parts { owner, data, .. }, modify, udata) = unsafe {
            (
                Device::from_raw((*qp).device),
                RawQp::<T>::data(qp),
                Modify::from_raw((*qp).qp_type, attributes, mask as u32)?,
                Udata::from_raw(udata),
            )
        };
        // `rdma_create_qp` moves a QP to INIT before its client has it.
        // SAFETY: The QP is live, and its type never changes.
        let is_xrc_target = unsafe { (*qp).qp_type } == raw::IB_QPT_XRC_TGT;
        if is_xrc_target || !matches!(modify.state, None | Some(State::Reset | State::Init)) {
            owner.mark_in_use();
        }
        data.modify(device, &modify, udata).and(Ok(0))
    })
}

/// # Safety
///
/// Only the core may call this, as `T`'s `query_qp`.
unsafe extern "C" fn query<T: Driver>(
    qp: *mut raw::ib_qp,
    attributes: *mut raw::ib_qp_attr,
    _mask: c_int,
    init: *mut raw::ib_qp_init_attr,
) -> c_int {
    from_result(|| {
        // SAFETY: The core passes a live QP.
        let data = &unsafe { RawQp::<T>::data(qp) }.data;
        let report = data.query()?;
        // SAFETY: The core passes room for both answers, for which zeros are valid. They go to the
        // program, so nothing may be left unset. The QP's fields are set once, in its creation.
        let (attributes, init) = unsafe {
            attributes.write_bytes(0, 1);
            init.write_bytes(0, 1);
            (*init).qp_type = (*qp).qp_type;
            (*init).event_handler = (*qp).registered_event_handler;
            (*init).qp_context = (*qp).qp_context;
            (*init).send_cq = (*qp).send_cq;
            (*init).recv_cq = (*qp).recv_cq;
            (*init).srq = (*qp).srq;
            (*init).xrcd = (*qp).xrcd;
            (&mut *attributes, &mut *init)
        };
        report.fill(attributes, init);
        data.capacity().fill(&mut attributes.cap);
        data.capacity().fill(&mut init.cap);
        Ok(0)
    })
}

/// # Safety
///
/// Only a client may call this, as `T`'s `post_send`.
unsafe extern "C" fn post_send<T: Driver>(
    qp: *mut raw::ib_qp,
    first: *const raw::ib_send_wr,
    bad_wr: *mut *const raw::ib_send_wr,
) -> c_int {
    // SAFETY: The client passes its live QP, a valid list for it, and room for a pointer.
    unsafe {
        let mut requests = SendList::new(qp, first);
        let result = RawQp::<T>::data(qp).data.post_send(&mut requests);
        requests.finish(result, bad_wr)
    }
}

/// # Safety
///
/// Only a client may call this, as `T`'s `post_recv`.
unsafe extern "C" fn post_recv<T: Driver>(
    qp: *mut raw::ib_qp,
    first: *const raw::ib_recv_wr,
    bad_wr: *mut *const raw::ib_recv_wr,
) -> c_int {
    // SAFETY: The client passes its live QP, a valid list for it, and room for a pointer.
    unsafe {
        let mut requests = RecvList::new(QueueId::rq(qp), first);
        let result = RawQp::<T>::data(qp).data.post_recv(&mut requests);
        requests.finish(result, bad_wr)
    }
}

/// # Safety
///
/// Only the core may call this, as `T`'s `fill_res_qp_entry`.
unsafe extern "C" fn describe<T: Driver>(message: *mut raw::sk_buff, qp: *mut raw::ib_qp) -> c_int {
    // SAFETY: This is that callback, and `destroy` unlists the object.
    unsafe {
        let object = (Device::<T>::from_raw((*qp).device), qp);
        details::fill(message, object, |it: &Parts<T::Qp>, details| {
            it.data.describe(details)
        })
    }
}
