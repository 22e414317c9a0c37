// SPDX-License-Identifier: GPL-2.0

//! Queue pairs.

mod attributes;
mod handler;
mod init;

pub use attributes::{Attributes, Modify, Report, State};
pub use handler::EventHandler;
pub use init::{Capacity, Init, Kind};

use crate::{
    details,
    handle::Anchor,
    object::Object,
    wr::{self, Lone, ReceiveList, SendList},
    Caller, Details, Device, Driver,
};
use handler::Gate;
use kernel::{error::from_result, prelude::*};

/// What can happen to a QP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Event {
    /// It has failed, for a reason that no completion tells.
    Fatal = raw::IB_EVENT_QP_FATAL,
    /// It has failed on a malformed request.
    InvalidRequest = raw::IB_EVENT_QP_REQ_ERR,
    /// It has failed on a request that it may not serve.
    AccessError = raw::IB_EVENT_QP_ACCESS_ERR,
    /// Its first packet has arrived.
    Established = raw::IB_EVENT_COMM_EST,
    /// Its send queue has drained.
    Drained = raw::IB_EVENT_SQ_DRAINED,
    /// It has failed, and takes nothing more from its SRQ.
    LastWqeReached = raw::IB_EVENT_QP_LAST_WQE_REACHED,
}

/// What names a QP in its completions.
pub(crate) type Handle = crate::Handle<raw::ib_qp>;

/// The driver's part of a QP.
pub trait Operations<T: Driver>: Send + Sync + Sized {
    /// Creates one. There is no `caller` for a kernel client, and none for an XRC target.
    fn create(device: &Device<T>, init: Init<'_, T>, caller: Option<Caller<'_, T>>)
        -> Result<Self>;

    /// The number by which packets name it.
    fn number(&self) -> u32;

    /// Its size, at least what was asked for.
    fn capacity(&self) -> Capacity;

    /// Changes its state or attributes. Two calls can overlap.
    fn modify(&self, device: &Device<T>, modify: &Modify) -> Result;

    /// Its state and attributes.
    fn query(&self) -> Result<Report>;

    /// Posts a kernel client's sends.
    fn post_send(&self, requests: &mut SendList<'_, T>) -> Result;

    /// Posts a kernel client's receives.
    fn post_receive(&self, requests: &mut ReceiveList<'_>) -> Result;

    /// May post a send by a shorter way than [`Self::post_send`].
    fn post_lone_send(&self, _request: &mut Lone<'_, wr::Send<'_, T>>) {}

    /// May post a receive by a shorter way than [`Self::post_receive`].
    fn post_lone_receive(&self, _request: &mut Lone<'_, ()>) {}

    /// Gives what only the driver knows of it.
    fn describe(&self, _details: &mut Details) -> Result {
        Ok(())
    }
}

/// The driver's data, and the ways to the QP that are shut before that is dropped.
struct Parts<D> {
    gate: Gate,
    anchor: Anchor<raw::ib_qp>,
    data: D,
}

type RawQp<T> = Object<raw::ib_qp, Parts<<T as Driver>::Qp>>;

pub(crate) const fn install<T: Driver>(ops: &mut raw::ib_device_ops) {
    ops.size_ib_qp = RawQp::<T>::SIZE;
    ops.fill_res_qp_entry = Some(describe::<T>);
    ops.create_qp = Some(create::<T>);
    ops.destroy_qp = Some(destroy::<T>);
    ops.modify_qp = Some(modify::<T>);
    ops.query_qp = Some(query::<T>);
    ops.post_send = Some(post_send::<T>);
    ops.post_recv = Some(post_receive::<T>);
}

/// # Safety
///
/// Only the core may call this, as `T`'s `create_qp`.
unsafe extern "C" fn create<T: Driver>(
    qp: *mut raw::ib_qp,
    init: *mut raw::ib_qp_init_attr,
    udata: *mut raw::ib_udata,
) -> c_int {
    let created = || {
        // SAFETY: The core has set the device, and holds all that the header points to. The anchor
        // is dropped here or with the QP's data, so before the QP is freed.
        let (gate, anchor, data) = unsafe {
            let anchor = Anchor::new(qp)?;
            let gate = Gate::new(anchor.handle())?;
            let asked = Init::from_raw(qp, &*init, anchor.handle(), gate.handler())?;
            if !matches!(asked.kind, Kind::XrcTarget(_)) {
                anchor.mark_in_use();
            }
            let device = Device::from_raw((*qp).device);
            let data = T::Qp::create(device, asked, Caller::from_raw(udata))?;
            (gate, anchor, data)
        };
        // SAFETY: The core lends us both until we return.
        unsafe {
            (*qp).qp_num = data.number();
            data.capacity().fill(&mut (*init).cap);
        }
        Ok(Parts { gate, anchor, data })
    };
    // SAFETY: The QP is being created.
    let status = unsafe { RawQp::<T>::init(qp, created()) };
    if status == 0 {
        // SAFETY: The data is initialised, and `destroy` closes the gate before it drops that.
        unsafe { RawQp::<T>::data(qp).gate.open() };
    }
    status
}

/// # Safety
///
/// Only the core may call this, as `T`'s `destroy_qp`.
unsafe extern "C" fn destroy<T: Driver>(qp: *mut raw::ib_qp, _udata: *mut raw::ib_udata) -> c_int {
    // SAFETY: The QP is being destroyed. Only a running event handler may still call its verbs,
    // and none is left once the gate has closed.
    unsafe {
        RawQp::<T>::data(qp).gate.close();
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
    _udata: *mut raw::ib_udata,
) -> c_int {
    from_result(|| {
        // SAFETY: The core passes a live QP, and the attributes that `mask` names.
        let (device, Parts { anchor, data, .. }, modify) = unsafe {
            (
                Device::from_raw((*qp).device),
                RawQp::<T>::data(qp),
                Modify::from_raw((*qp).qp_type, attributes, mask as u32)?,
            )
        };
        anchor.mark_in_use();
        data.modify(device, &modify).and(Ok(0))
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
    refused: *mut *const raw::ib_send_wr,
) -> c_int {
    // SAFETY: The client passes its live QP and a valid list. If that is left, it is passed on.
    unsafe {
        if let Some(mut request) = Lone::send(qp, first) {
            RawQp::<T>::data(qp).data.post_lone_send(&mut request);
            if request.is_posted() {
                return 0;
            }
        }
        post_send_list::<T>(qp, first, refused)
    }
}

/// # Safety
///
/// As for [`post_send`].
#[inline(never)]
unsafe fn post_send_list<T: Driver>(
    qp: *mut raw::ib_qp,
    first: *const raw::ib_send_wr,
    refused: *mut *const raw::ib_send_wr,
) -> c_int {
    // SAFETY: The client passes its live QP, a valid list for it, and room for a pointer.
    unsafe {
        let mut requests = SendList::new(qp, first);
        let result = RawQp::<T>::data(qp).data.post_send(&mut requests);
        requests.finish(result, refused)
    }
}

/// # Safety
///
/// Only a client may call this, as `T`'s `post_recv`.
unsafe extern "C" fn post_receive<T: Driver>(
    qp: *mut raw::ib_qp,
    first: *const raw::ib_recv_wr,
    refused: *mut *const raw::ib_recv_wr,
) -> c_int {
    // SAFETY: The client passes its live QP and a valid list. If that is left, it is passed on.
    unsafe {
        if let Some(mut request) = Lone::receive(qp, first) {
            RawQp::<T>::data(qp).data.post_lone_receive(&mut request);
            if request.is_posted() {
                return 0;
            }
        }
        post_receive_list::<T>(qp, first, refused)
    }
}

/// # Safety
///
/// As for [`post_receive`].
#[inline(never)]
unsafe fn post_receive_list<T: Driver>(
    qp: *mut raw::ib_qp,
    first: *const raw::ib_recv_wr,
    refused: *mut *const raw::ib_recv_wr,
) -> c_int {
    // SAFETY: The client passes its live QP, a valid list, and room for a pointer.
    unsafe {
        let mut requests = ReceiveList::new(wr::receive_queue(qp), first);
        let result = RawQp::<T>::data(qp).data.post_receive(&mut requests);
        requests.finish(result, refused)
    }
}

/// # Safety
///
/// Only the core may call this, as `T`'s `fill_res_qp_entry`.
unsafe extern "C" fn describe<T: Driver>(message: *mut raw::sk_buff, qp: *mut raw::ib_qp) -> c_int {
    // SAFETY: The core lists an object after its creation, and waits for us before it destroys it.
    let data = &unsafe { RawQp::<T>::data(qp) }.data;
    // SAFETY: This is that callback.
    unsafe { details::fill(message, |details| data.describe(details)) }
}
