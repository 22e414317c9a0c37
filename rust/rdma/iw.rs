// SPDX-License-Identifier: GPL-2.0

//! Connection management for iWARP, where the device runs TCP and the MPA handshake.
//!
//! The core's `iw_cm` calls `BUG()` on an event that comes out of order. So a driver sends none
//! itself. It says what has happened to a [`Connection`], which sends what is due in its state and
//! ignores the rest. Whatever the driver does, each connection gets its last event at the latest
//! when its QP is destroyed.
//!
//! That destroy waits until `iw_cm` has handled the event, since the core frees the QP next. So, as with
//! the C drivers, a client must not destroy a connected QP from within an event handler of its id.
//!
//! C header: [`include/rdma/iw_cm.h`](srctree/include/rdma/iw_cm.h)

mod address;
mod connection;
mod id;
mod listener;
mod qps;

pub use address::Route;
pub use connection::Connection;
pub use id::Params;
pub use listener::{Listener, Request};
pub(crate) use qps::Qps;

use crate::{qp, Device, Driver};
use connection::Side;
use core::slice;
use id::SharedId;
use kernel::{
    error::{from_result, VTABLE_DEFAULT_ERROR},
    prelude::*,
};

/// The driver's part of a listener, and the steps that make a connection. All of them may sleep.
///
/// # Examples
///
/// ```
/// # use kernel::prelude::*;
/// # use rdma::{iw::Operations, Device, Driver};
/// fn turn_away<T: Driver>(device: &Device<T>, request: usize) -> Result {
///     T::Listener::reject(device, request, b"busy")
/// }
/// ```
#[vtable]
pub trait Operations<T: Driver>: Send + Sized {
    /// Starts listening, until the result is dropped. The core keeps to the `backlog` by itself.
    fn listen(_device: &Device<T>, _listener: Listener, _backlog: u32) -> Result<Self> {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Starts to connect `qp`. How that ends is told to `connection`, now or later.
    fn connect(
        _device: &Device<T>,
        _qp: &T::Qp,
        _route: &Route,
        _params: &Params<'_>,
        _connection: Connection,
    ) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// As [`Self::connect`], for the request with that [`Request::id`]. After a failure the request
    /// is [rejected](Self::reject).
    fn accept(
        _device: &Device<T>,
        _qp: &T::Qp,
        _request: usize,
        _params: &Params<'_>,
        _connection: Connection,
    ) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Refuses the request with that [`Request::id`], which may have been answered already.
    fn reject(_device: &Device<T>, _request: usize, _private_data: &[u8]) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }
}

pub(crate) const fn install<T: Driver>(ops: &mut raw::ib_device_ops) {
    if is_implemented::<T>() {
        ops.iw_get_qp = Some(qps::get::<T>);
        // `get` has counted the reference. The QP could be gone before a second call.
        ops.iw_add_ref = Some(qps::ignore);
        ops.iw_rem_ref = Some(qps::put::<T>);
        ops.iw_create_listen = Some(create_listen::<T>);
        ops.iw_destroy_listen = Some(destroy_listen::<T>);
        ops.iw_connect = Some(connect::<T>);
        ops.iw_accept = Some(accept::<T>);
        ops.iw_reject = Some(reject::<T>);
    }
}

/// The core calls each operation of an iWARP device without asking whether it has it.
pub(crate) const fn is_implemented<T: Driver>() -> bool {
    <T::Listener as Operations<T>>::HAS_LISTEN
        && <T::Listener as Operations<T>>::HAS_CONNECT
        && <T::Listener as Operations<T>>::HAS_ACCEPT
        && <T::Listener as Operations<T>>::HAS_REJECT
}

/// What the `provider_data` of a listening id points to.
struct Listening<D> {
    // Dropped in this order.
    _owner: listener::Owner,
    _data: D,
}

/// # Safety
///
/// Only the core may call this, as `T`'s `iw_create_listen`.
unsafe extern "C" fn create_listen<T: Driver>(id: *mut raw::iw_cm_id, backlog: c_int) -> c_int {
    from_result(|| {
        // SAFETY: The core passes a listening id of one of `T`'s devices. The owner is dropped in this
        // callback or in `destroy_listen`.
        let (device, (owner, listener)) = unsafe {
            let device = Device::<T>::from_raw((*id).device);
            (device, listener::Owner::new(device, id)?)
        };
        let listening = Listening {
            _data: T::Listener::listen(device, listener, backlog.try_into()?)?,
            _owner: owner,
        };
        let listening = KBox::into_raw(KBox::new(listening, GFP_KERNEL)?);
        // SAFETY: The id is live, and this field is the driver's.
        unsafe { (*id).provider_data = listening.cast() };
        Ok(0)
    })
}

/// # Safety
///
/// Only the core may call this, as `T`'s `iw_destroy_listen`.
unsafe extern "C" fn destroy_listen<T: Driver>(id: *mut raw::iw_cm_id) -> c_int {
    // SAFETY: The core calls this once, after `create_listen` has stored the box.
    drop(unsafe { KBox::<Listening<T::Listener>>::from_raw((*id).provider_data.cast()) });
    0
}

/// Runs the driver's `step` on the QP that `params` names, with a new connection for `id`.
///
/// # Safety
///
/// The arguments must be those of a running `iw_connect` or `iw_accept` of `device`, as `side` says.
/// That must return 0 if, and only if, this succeeds.
unsafe fn start<T: Driver>(
    device: &Device<T>,
    id: *mut raw::iw_cm_id,
    params: *const raw::iw_cm_conn_param,
    side: Side,
    step: impl FnOnce(&T::Qp, &Params<'_>, Connection) -> Result,
) -> Result {
    // SAFETY: The core lends us the parameters and their private data until the callback returns.
    let (number, params) = unsafe { ((*params).qpn, Params::from_raw(&*params)) };
    // SAFETY: The id is in the state that `side` stands for, and we return what `end_call` gives.
    // The core has a reference to the QP for it, and `Qps` revokes the id when that is dropped.
    let state = unsafe { SharedId::new(id, connection::State::new(side)) }?;
    let result = device.iw_qps().with_connection(number, &state, |qp| {
        // SAFETY: The table has QPs of this device only, and holds up this one's destroy.
        let qp = unsafe {
            qp::mark_in_use::<T>(qp);
            qp::data::<T>(qp)
        };
        step(qp, &params, Connection::new(state.clone()))
    });
    state.end_call(result)
}

/// # Safety
///
/// Only the core may call this, as `T`'s `iw_connect`.
unsafe extern "C" fn connect<T: Driver>(
    id: *mut raw::iw_cm_id,
    params: *mut raw::iw_cm_conn_param,
) -> c_int {
    // SAFETY: This is that callback, so the id is live and of one of `T`'s devices. Its addresses do
    // not change before its first event.
    from_result(|| unsafe {
        let device = Device::<T>::from_raw((*id).device);
        let route = Route::resolve(device, &(*id).m_local_addr, &(*id).m_remote_addr)?;
        let side = Side::Active(route.local, route.remote);
        start(device, id, params, side, |qp, params, connection| {
            T::Listener::connect(device, qp, &route, params, connection)
        })
        .and(Ok(0))
    })
}

/// # Safety
///
/// Only the core may call this, as `T`'s `iw_accept`.
unsafe extern "C" fn accept<T: Driver>(
    id: *mut raw::iw_cm_id,
    params: *mut raw::iw_cm_conn_param,
) -> c_int {
    // SAFETY: This is that callback, so the id is live and of one of `T`'s devices.
    from_result(|| unsafe {
        let device = Device::<T>::from_raw((*id).device);
        let request = (*id).provider_data.addr();
        start(
            device,
            id,
            params,
            Side::Passive,
            |qp, params, connection| T::Listener::accept(device, qp, request, params, connection),
        )
        // The core takes the request for answered.
        .inspect_err(|_| _ = T::Listener::reject(device, request, &[]))
        .and(Ok(0))
    })
}

/// # Safety
///
/// Only the core may call this, as `T`'s `iw_reject`.
unsafe extern "C" fn reject<T: Driver>(
    id: *mut raw::iw_cm_id,
    data: *const c_void,
    length: u8,
) -> c_int {
    // SAFETY: The id is live and of one of `T`'s devices, and the data is null or has that length.
    let (device, request, data) = unsafe {
        (
            Device::<T>::from_raw((*id).device),
            (*id).provider_data.addr(),
            (!data.is_null()).then(|| slice::from_raw_parts(data.cast(), length.into())),
        )
    };
    from_result(|| T::Listener::reject(device, request, data.unwrap_or_default()).and(Ok(0)))
}
