// SPDX-License-Identifier: GPL-2.0

//! Having qed take the SYNs for an address.

use super::cm_info;
use crate::{function::Function, quirks::late_endpoints};
use core::net::SocketAddr;
use kernel::{error::to_result, prelude::*};

/// While it exists, requests to its address go to [`Callbacks::request`](crate::Callbacks::request),
/// and not to the host's TCP. Those whose SYN has arrived come even after that.
///
/// # Invariants
///
/// `handle` is a listener of `function` that this value owns.
pub struct Listener {
    handle: *mut c_void,
    function: Function,
}

impl Listener {
    /// Listens on `address` in a VLAN, or with a wildcard in all of them. It costs no ramrod.
    pub fn new(function: &Function, address: SocketAddr, vlan_id: Option<u16>) -> Result<Self> {
        let (ip_version, ip_addr) = cm_info::ip_to_raw(address.ip());
        let mut params = raw::qed_iwarp_listen_in {
            event_cb: Some(late_endpoints::callback),
            cb_context: function.requests()?.cookie.context(),
            // qed ignores it.
            max_backlog: 0,
            ip_version,
            ip_addr,
            port: address.port(),
            vlan: vlan_id.unwrap_or(0),
        };
        let mut answer = raw::qed_iwarp_listen_out::default();
        let qed = function.qed();
        // SAFETY: `function` keeps `qed` valid, and runs iWARP since it has requests.
        to_result(unsafe {
            call!(
                qed.rdma,
                iwarp_create_listen(qed.context, &mut params, &mut answer)
            )
        })?;
        // INVARIANT: It is new.
        Ok(Self {
            handle: answer.handle,
            function: function.clone(),
        })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let qed = self.function.qed();
        // SAFETY: We own the listener by the type invariant, and `function` keeps `qed` valid.
        unsafe { call!(qed.rdma, iwarp_destroy_listen(qed.context, self.handle)) };
    }
}

// SAFETY: Any thread may destroy a listener.
unsafe impl Send for Listener {}
