// SPDX-License-Identifier: GPL-2.0

//! The "light layer 2" queues that carry the packets of QP1.
//!
//! The driver builds the headers of what it sends, and firmware adds the checksums. Of what
//! arrives, firmware stores the 40-byte GRH and the payload.
//!
//! C header: [`include/linux/qed/qed_ll2_if.h`](srctree/include/linux/qed/qed_ll2_if.h)

pub use crate::qp_attr::RoceMode;

use crate::{function::Function, fw_memory::FwMemory, ops::Qed, quirks};
use core::ptr;
use kernel::{
    dma::DmaAddress,
    error::to_result,
    prelude::*,
    sync::{new_spinlock_irq, Arc, SpinLockIrq},
};
use kernel_ext::net::MacAddress;

/// The most descriptors of either queue of a [`Connection`]. qed cannot allocate many more.
pub const MAX_DESCRIPTORS: u16 = 12288;

/// A fragment of a packet.
#[derive(Clone, Copy, Default)]
pub struct Buffer {
    /// Where it is.
    pub address: DmaAddress,
    /// Its length in bytes.
    pub length: u16,
}

/// A packet to send.
pub struct Packet<'a> {
    /// Its headers, from the Ethernet one on.
    pub headers: Buffer,
    /// Its payload.
    pub payload: &'a [Buffer],
    /// What its headers are.
    pub encapsulation: RoceMode,
    /// Whether it is for this adapter.
    pub loopback: bool,
}

/// A packet that has filled the oldest posted buffer.
#[derive(Clone, Copy, Default)]
pub struct RxCompletion {
    /// The length of its payload.
    pub length: u16,
    /// Whether it did not fit.
    pub truncated: bool,
    /// The sender's address.
    pub source: MacAddress,
    /// The sender's QP.
    pub source_qp: u32,
    /// Its VLAN tag, or 0.
    pub vlan_tag: u16,
}

/// Hears of finished packets, oldest first. The methods may not sleep.
pub trait Handler: Send + Sync + 'static {
    /// A packet has been sent, or given up because the queues are closing.
    fn sent(&self);

    /// A packet has arrived in `buffer`, which qed no longer has.
    fn received(&self, buffer: Buffer, arrival: RxCompletion);
}

/// Lets frames for an address reach this PCI function, until it is dropped.
pub struct MacFilter {
    address: MacAddress,
    function: Function,
}

impl MacFilter {
    /// Adds a filter.
    pub fn new(function: &Function, address: MacAddress) -> Result<Self> {
        let Qed { rdma, device, .. } = function.qed();
        let (old, new) = (ptr::null_mut(), address.as_ptr());
        let _guard = function.ll2_lock().lock();
        // SAFETY: `function` keeps `device` valid, `new` has six bytes, and the guard keeps others out.
        to_result(unsafe { call!(rdma, ll2_set_mac_filter(device, old, new)) })?;
        Ok(Self {
            address,
            function: function.clone(),
        })
    }
}

impl Drop for MacFilter {
    fn drop(&mut self) {
        let Qed { rdma, device, .. } = self.function.qed();
        let (old, new) = (self.address.as_mut_ptr(), ptr::null());
        let _guard = self.function.ll2_lock().lock();
        // SAFETY: `function` keeps `device` valid, `old` has six bytes, and the guard keeps others out.
        unsafe { call!(rdma, ll2_set_mac_filter(device, old, new)) };
    }
}

/// A send and a receive queue.
///
/// # Invariants
///
/// `handle` is an acquired connection, whose callbacks get the address of the `H` in `handler`.
pub struct Connection<H: Handler> {
    handle: u8,
    /// Whether qed has set up what a stop goes through.
    has_queues: bool,
    /// qed builds one packet at a time, over several calls.
    tx_lock: Pin<KBox<SpinLockIrq<()>>>,
    handler: FwMemory<Arc<H>>,
}

impl<H: Handler> Connection<H> {
    /// Opens queues of `rx_num_desc` receive buffers and `tx_num_desc` fragments of packets.
    pub fn new(
        function: &Function,
        rx_num_desc: u16,
        tx_num_desc: u16,
        handler: Arc<H>,
    ) -> Result<Self> {
        if rx_num_desc.min(tx_num_desc) == 0 || rx_num_desc.max(tx_num_desc) > MAX_DESCRIPTORS {
            return Err(EINVAL);
        }
        let callbacks = raw::qed_ll2_cbs {
            rx_comp_cb: Some(Self::rx_complete),
            rx_release_cb: Some(Self::rx_release),
            tx_comp_cb: Some(Self::tx_complete),
            tx_release_cb: Some(Self::tx_complete),
            slowpath_cb: None,
            cookie: Arc::as_ptr(&handler).cast_mut().cast(),
        };
        let mut handle = 0;
        let mut request = raw::qed_ll2_acquire_data {
            input: raw::qed_ll2_acquire_data_inputs {
                conn_type: raw::QED_LL2_TYPE_ROCE,
                gsi_enable: 1,
                mtu: function.netdev().mtu().try_into()?,
                rx_num_desc,
                rx_drop_ttl0_flg: 1,
                tx_num_desc,
                tx_dest: raw::QED_LL2_TX_DEST_NW,
                ai_err_packet_too_big: raw::QED_LL2_DROP_PACKET,
                ai_err_no_buf: raw::QED_LL2_DROP_PACKET,
                ..Default::default()
            },
            cbs: &callbacks,
            p_connection_handle: &mut handle,
        };
        let tx_lock = KBox::pin_init(new_spinlock_irq!(()), GFP_KERNEL)?;
        let Qed { rdma, context, .. } = function.qed();
        let guard = function.ll2_lock().lock();
        // SAFETY: `function` keeps `context` valid, and the guard keeps others out. qed copies the callbacks, and `drop` frees the
        // handler only when qed is done with them.
        to_result(unsafe { call!(rdma, ll2_acquire_connection(context, &mut request)) })?;

        // INVARIANT: Acquired just now.
        let mut connection = Self {
            handle,
            has_queues: true,
            tx_lock,
            handler: FwMemory::new(function, "QP1", handler),
        };
        // SAFETY: As above, and the connection is acquired.
        let status = unsafe { call!(rdma, ll2_establish_connection(context, handle)) };
        drop(guard);
        connection.has_queues = status != EAGAIN.to_errno();
        connection
            .handler
            .leak_on_timeout(function.ramrod_result(c"start_qp1", handle, status))?;
        Ok(connection)
    }

    /// Queues a packet, or fails with `EBUSY` if there is no room. It does not sleep.
    pub fn send(&self, packet: Packet<'_>) -> Result {
        let mut info = raw::qed_ll2_tx_pkt_info {
            first_frag: packet.headers.address,
            first_frag_len: packet.headers.length,
            num_of_bds: packet.payload.len().saturating_add(1).try_into()?,
            enable_ip_cksum: packet.encapsulation == RoceMode::V2Ipv4,
            qed_roce_flavor: match packet.encapsulation {
                RoceMode::V1 => raw::QED_LL2_ROCE,
                RoceMode::V2Ipv4 | RoceMode::V2Ipv6 => raw::QED_LL2_RROCE,
            },
            tx_dest: match packet.loopback {
                true => raw::QED_LL2_TX_DEST_LB,
                false => raw::QED_LL2_TX_DEST_NW,
            },
            ..Default::default()
        };
        let (Qed { rdma, context, .. }, handle) = (self.handler.function().qed(), self.handle);
        let _guard = self.tx_lock.lock();
        // SAFETY: The connection is ours by the type invariant, and the guard keeps its packet
        // ours.
        to_result(unsafe {
            call!(
                rdma,
                ll2_prepare_tx_packet(context, handle, &mut info, true)
            )
        })?;
        packet.payload.iter().try_for_each(|fragment| {
            // SAFETY: As above. Room for this fragment was reserved with the packet.
            to_result(unsafe {
                call!(
                    rdma,
                    ll2_set_fragment_of_tx_packet(
                        context,
                        handle,
                        fragment.address,
                        fragment.length
                    )
                )
            })
        })
    }

    /// Posts a receive buffer, or fails with `EBUSY` if there is no room. It does not sleep.
    pub fn receive(&self, Buffer { address, length }: Buffer) -> Result {
        let Qed { rdma, context, .. } = self.handler.function().qed();
        // A completion gives the buffer's address and this cookie, but not its length.
        let cookie = ptr::without_provenance_mut(length.into());
        // SAFETY: The connection is ours by the type invariant. qed never follows the cookie.
        to_result(unsafe {
            call!(
                rdma,
                ll2_post_rx_buffer(context, self.handle, address, length, cookie, 1)
            )
        })
    }

    /// # Safety
    ///
    /// `handler` must be the cookie of a connection that has not been dropped.
    unsafe extern "C" fn tx_complete(
        handler: *mut c_void,
        _handle: u8,
        _cookie: *mut c_void,
        _headers: DmaAddress,
        _last_fragment: bool,
        _last_packet: bool,
    ) {
        // SAFETY: It points to a live `H` by the type invariant.
        unsafe { &*handler.cast::<H>() }.sent();
    }

    /// # Safety
    ///
    /// As for [`Self::tx_complete`], and `data` must be a completion that qed has decoded.
    unsafe extern "C" fn rx_complete(handler: *mut c_void, data: *mut raw::qed_ll2_comp_rx_data) {
        // SAFETY: qed fills these fields for each packet of a connection with `gsi_enable`, and the
        // members of each union have one type.
        let (buffer, arrival) = unsafe {
            let [a, b, c, d] = (*data).opaque_data_0.to_be_bytes();
            let [_, _, e, f] = (*data).opaque_data_1.to_be_bytes();
            let buffer = Buffer {
                address: (*data).rx_buf_addr,
                length: (*data).cookie.addr() as u16,
            };
            let arrival = RxCompletion {
                length: *(*data).length.data_length,
                truncated: *(*data).u.data_length_error != 0,
                source: [a, b, c, d, e, f],
                source_qp: (*data).src_qp,
                vlan_tag: (*data).vlan,
            };
            (buffer, arrival)
        };
        // SAFETY: It points to a live `H` by the type invariant.
        unsafe { &*handler.cast::<H>() }.received(buffer, arrival);
    }

    /// An unused receive buffer is its owner's again. It will free it anyway.
    extern "C" fn rx_release(_: *mut c_void, _: u8, _: *mut c_void, _: DmaAddress, _: bool) {}
}

impl<H: Handler> Drop for Connection<H> {
    fn drop(&mut self) {
        let Qed { rdma, context, .. } = self.handler.function().qed();
        if !self.has_queues {
            return;
        }
        let function = self.handler.function().clone();
        let _guard = function.ll2_lock().lock();
        // Also after a failed start, which may have started either queue.
        quirks::terminate_ll2(|| {
            // SAFETY: The connection is ours by the type invariant.
            let status = unsafe { call!(rdma, ll2_terminate_connection(context, self.handle)) };
            let result = self
                .handler
                .function()
                .ramrod_result(c"stop_qp1", self.handle, status);
            self.handler.leak_on_error(result);
            result
        });
        if self.handler.will_leak() {
            // SAFETY: The connection is ours by the type invariant, and has its queues.
            unsafe { quirks::abandon_ll2(context, self.handle) };
        } else {
            quirks::flush_tasklet();
            // SAFETY: The connection is ours by the type invariant, and nothing uses it any more.
            unsafe { call!(rdma, ll2_release_connection(context, self.handle)) };
        }
    }
}
