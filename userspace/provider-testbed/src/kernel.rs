// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Stand-ins for libibverbs' kernel commands. A program's symbols come before a library's, so a
//! provider that is loaded into it calls these.

use std::cell::Cell;
use std::ffi::{c_int, CStr, CString};
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};
use std::sync::Mutex;

use hsi::abi::{self, ContextResponse, CqRequest, CqResponse, QpRequest, QpResponse};
use hsi::{doorbell, limits};

const PAGE: usize = 4096;

/// The context's file: the doorbell window, and then a recovery record for each icid.
pub(crate) const FILE_BYTES: usize = PAGE << 16;

/// How the creation of a QP goes wrong.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The kernel refuses it with `EAGAIN`.
    Refused,
    /// The kernel creates it, and names a send doorbell outside the window.
    BadDoorbell,
}

thread_local! {
    /// What happens to the next QP of this thread.
    pub(crate) static FAULT: Cell<Option<Fault>> = Cell::default();
    /// The QPs that this thread has created and not destroyed.
    pub(crate) static LIVE_QPS: Cell<usize> = Cell::default();
    /// The icid for the next CQ, or for the receive queue of the next QP.
    pub(crate) static NEXT_ICID: Cell<u16> = const { Cell::new(0) };
    /// The request for the last CQ that this thread created.
    pub(crate) static LAST_CQ: Cell<CqRequest> = Cell::default();
    /// The same for the last QP.
    pub(crate) static LAST_QP: Cell<QpRequest> = Cell::default();
}

static REGISTERED: AtomicPtr<sys::verbs_device_ops> = AtomicPtr::new(std::ptr::null_mut());

pub(crate) fn record_key(icid: u16) -> u64 {
    (u64::from(icid) + 1) * PAGE as u64
}

/// Loads a provider, once, and returns what it registers.
pub(crate) fn load(library: &CStr) -> &'static sys::verbs_device_ops {
    type Loaded = Vec<(CString, usize)>;
    static LOADED: Mutex<Loaded> = Mutex::new(Vec::new());
    let mut loaded = LOADED.lock().unwrap();
    if !loaded.iter().any(|(name, _)| **name == *library) {
        // SAFETY: A provider's constructor only registers it.
        let handle = unsafe { libc::dlopen(library.as_ptr(), libc::RTLD_NOW) };
        // SAFETY: After a failure there is a message.
        assert!(!handle.is_null(), "{:?}", unsafe {
            CStr::from_ptr(libc::dlerror())
        });
        loaded.push((
            library.into(),
            REGISTERED.swap(std::ptr::null_mut(), SeqCst) as usize,
        ));
    }
    let (_, operations) = loaded.iter().find(|(name, _)| **name == *library).unwrap();
    // SAFETY: The library stays loaded.
    unsafe { (*operations as *const sys::verbs_device_ops).as_ref() }
        .expect("no provider was registered")
}

/// The driver's part of a request or a response, which follows the core's.
pub(crate) fn driver_part<Core, const N: usize>(core: *mut Core) -> *mut [u8; N] {
    core.wrapping_add(1).cast()
}

#[no_mangle]
extern "C" fn verbs_register_driver_34(operations: *mut sys::verbs_device_ops) {
    REGISTERED.store(operations, SeqCst);
}

#[no_mangle]
unsafe extern "C" fn ibv_cmd_get_context(
    _: *mut sys::verbs_context,
    _: *mut sys::ibv_get_context,
    _: usize,
    response: *mut sys::ib_uverbs_get_context_resp,
    _: usize,
) -> c_int {
    let answer = ContextResponse {
        db_size: PAGE as u32,
        max_send_wr: limits::MAX_DEPTH,
        max_recv_wr: limits::MAX_DEPTH,
        max_srq_wr: limits::MAX_DEPTH,
        sges_per_send_wr: limits::MAX_SEND_ELEMENTS,
        sges_per_recv_wr: limits::MAX_SGES,
        sges_per_srq_wr: limits::MAX_SGES,
        max_cqes: limits::max_cqe(PAGE),
        dpm_flags: abi::DPM_ROCE_ENHANCED | abi::DPM_ROCE_LEGACY | abi::DPM_ROCE_EDPM_MODE,
        ..Default::default()
    };
    // SAFETY: A qedr provider passes today's response.
    unsafe { driver_part(response).write(answer.into()) };
    0
}

#[no_mangle]
unsafe extern "C" fn ibv_cmd_create_cq(
    context: *mut sys::ibv_context,
    cqe: c_int,
    _: *mut sys::ibv_comp_channel,
    _: c_int,
    cq: *mut sys::ibv_cq,
    request: *mut sys::ibv_create_cq,
    _: usize,
    response: *mut sys::ib_uverbs_create_cq_resp,
    _: usize,
) -> c_int {
    let icid = NEXT_ICID.get();
    // SAFETY: A qedr provider passes its CQ, and today's request and response.
    unsafe {
        let request = CqRequest::from(driver_part(request).read());
        assert_eq!(
            request.len,
            (cqe as u64 * 32 + 32).next_multiple_of(PAGE as u64),
            "the rings differ"
        );
        LAST_CQ.set(request);
        ((*cq).context, (*cq).cqe) = (context, cqe);
        driver_part(response).write(
            CqResponse {
                db_offset: doorbell::CQ_OFFSET,
                icid,
                db_rec_addr: record_key(icid),
            }
            .into(),
        );
    }
    0
}

#[no_mangle]
unsafe extern "C" fn ibv_cmd_create_qp_ex(
    context: *mut sys::ibv_context,
    qp: *mut sys::ibv_qp,
    attributes: *mut sys::ibv_qp_init_attr_ex,
    request: *mut sys::ibv_create_qp,
    _: usize,
    response: *mut sys::ib_uverbs_create_qp_resp,
    _: usize,
) -> c_int {
    let icid = NEXT_ICID.get();
    let sq_db_offset = match FAULT.take() {
        Some(Fault::Refused) => return libc::EAGAIN,
        Some(Fault::BadDoorbell) => PAGE as u32,
        None => doorbell::SEND_OFFSET,
    };
    LIVE_QPS.set(LIVE_QPS.get() + 1);
    let answer = QpResponse {
        qp_id: 0xff_0000 | u32::from(icid),
        atomic_supported: 1,
        sq_db_offset,
        sq_icid: icid + 1,
        rq_db_offset: hsi::Protocol::Roce.receive_offset(),
        rq_icid: icid,
        rq_db2_offset: 0,
        sq_db_rec_addr: record_key(icid + 1),
        rq_db_rec_addr: record_key(icid),
    };
    // SAFETY: A qedr provider passes its QP, and today's request and response.
    unsafe {
        LAST_QP.set(driver_part(request).read().into());
        ((*qp).context, (*qp).qp_num, (*qp).qp_type) =
            (context, answer.qp_id, (*attributes).qp_type);
        driver_part(response).write(answer.into());
    }
    0
}

/// The device has atomics. Its other attributes stay as the caller set them.
#[no_mangle]
unsafe extern "C" fn ibv_cmd_query_device_any(
    _: *mut sys::ibv_context,
    _: *const sys::ibv_query_device_ex_input,
    attributes: *mut sys::ibv_device_attr,
) -> c_int {
    // SAFETY: The caller passes at least the classic attributes, which come first.
    unsafe { (*attributes).atomic_cap = sys::IBV_ATOMIC_GLOB };
    0
}

/// The port's only GID is zero.
#[no_mangle]
unsafe extern "C" fn ibv_query_gid(
    _: *mut sys::ibv_context,
    _: u8,
    _: c_int,
    gid: *mut sys::ibv_gid,
) -> c_int {
    // SAFETY: The caller passes a GID.
    unsafe { gid.write(sys::ibv_gid::default()) };
    0
}

#[no_mangle]
extern "C" fn ibv_cmd_destroy_qp() -> c_int {
    LIVE_QPS.set(LIVE_QPS.get() - 1);
    0
}

#[no_mangle]
extern "C" fn ibv_cmd_destroy_cq() -> c_int {
    0
}

#[no_mangle]
extern "C" fn ibv_cmd_alloc_pd() -> c_int {
    0
}

#[no_mangle]
extern "C" fn ibv_cmd_modify_qp() -> c_int {
    0
}

#[no_mangle]
extern "C" fn ibv_cmd_query_qp() -> c_int {
    0
}

#[no_mangle]
extern "C" fn ibv_cmd_req_notify_cq() -> c_int {
    0
}
