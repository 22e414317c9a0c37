// SPDX-License-Identifier: GPL-2.0

//! An iWARP QP: one icid, which firmware has from its creation on, and at most one connection.

use super::{
    cm_info,
    endpoint::{Endpoint, Phase},
    event::{Params, RequestId},
};
use crate::{
    fw_memory::FwMemory,
    ops::Qed,
    pbl::Pbl,
    qp_attr::{QpAttr, QpStatus, State},
    quirks::{
        self,
        late_endpoints::{self, Cookie},
    },
    trace,
};
use core::{net::SocketAddr, ptr::NonNull};
use kernel::{
    io::poll::read_poll_timeout,
    prelude::*,
    sync::{atomic::Relaxed, Arc},
    time::{Delta, Instant, Monotonic},
};
use kernel_ext::net::MacAddress;

/// The most pages of a send queue's ring.
pub const MAX_SQ_PAGES: usize =
    raw::IWARP_SHARED_QUEUE_PAGE_SQ_PBL_MAX_SIZE as usize / size_of::<u64>();

/// The most pages of a receive queue's ring.
pub const MAX_RQ_PAGES: usize =
    raw::IWARP_SHARED_QUEUE_PAGE_RQ_PBL_MAX_SIZE as usize / size_of::<u64>();

/// How long firmware gets to end a handshake or a close, before a destroy leaks the QP. qed allows it 20 s.
pub const PATIENCE: Delta = Delta::from_secs(60);
const POLL_INTERVAL: Delta = Delta::from_millis(1);

/// The way to a peer.
#[allow(missing_docs)]
pub struct Path {
    pub local: SocketAddr,
    pub remote: SocketAddr,
    pub vlan_id: Option<u16>,
    pub destination_mac: MacAddress,
}

/// qed's record of a QP.
///
/// # Invariants
///
/// It is a QP that this value owns, of an adapter whose iWARP runs.
struct Record(NonNull<raw::qed_rdma_qp>);

// SAFETY: qed's QP is not tied to a thread.
unsafe impl Send for Record {}

// SAFETY: A shared reference gives no access to it.
unsafe impl Sync for Record {}

/// A QP whose rings are `M`.
///
/// # Invariants
///
/// `record` is a QP of the function of `rings`. If qed has given it an endpoint, `endpoint` follows that.
pub(crate) struct IwarpQp<M> {
    /// `None` once it has been destroyed or leaked.
    record: Option<Record>,
    icid: u16,
    event_handle: u64,
    /// The state that it was last told to take.
    requested: State,
    /// When an abort began that firmware has not finished.
    abort_start: Option<Instant<Monotonic>>,
    endpoint: Option<(Arc<Endpoint>, Cookie)>,
    rings: FwMemory<M>,
}

impl<M> IwarpQp<M> {
    /// Creates a QP with the rings that `lists` finds in `rings`: the send queue's and the receive
    /// queue's. The function of `rings` must run iWARP.
    pub(crate) fn new(
        mut params: raw::qed_rdma_create_qp_in_params,
        event_handle: u64,
        rings: FwMemory<M>,
        lists: impl Fn(&M) -> [Option<&Pbl>; 2],
    ) -> Result<Self> {
        let function = rings.function();
        function.requests()?;
        let fits = usize::from(params.sq_num_pages) <= MAX_SQ_PAGES
            && usize::from(params.rq_num_pages) <= MAX_RQ_PAGES;
        if params.qp_type != raw::QED_RDMA_QP_TYPE_RC || !fits {
            return Err(EINVAL);
        }
        let Qed { rdma, context, .. } = function.qed();
        let mut answer = raw::qed_rdma_create_qp_out_params::default();
        let qp = function
            .id_limits()
            .alloc_iwarp_qp(function.limits().max_qp, || {
                // SAFETY: `function` keeps qed valid.
                let qp = unsafe { call!(rdma, rdma_create_qp(context, &mut params, &mut answer)) };
                // qed does not say why it has failed. Firmware learns of no ring before a connection.
                let status = if qp.is_null() { ENOMEM.to_errno() } else { 0 };
                function.ramrod_result(c"create_qp", answer.icid, status)?;
                NonNull::new(qp).ok_or(ENOMEM)
            })?;

        let tables = [
            (answer.sq_pbl_virt, params.sq_num_pages),
            (answer.rq_pbl_virt, params.rq_num_pages),
        ];
        let lists = rings.memory().map_or([None; 2], lists);
        for (list, (table, pages)) in lists.into_iter().zip(tables) {
            let addresses = list.into_iter().flat_map(Pbl::addresses);
            for (index, address) in addresses.take(pages.into()).enumerate() {
                // SAFETY: The table is the new QP's, and has room for the pages that were checked above.
                unsafe {
                    table
                        .cast::<u64>()
                        .add(index)
                        .write_volatile(address.to_le())
                };
            }
        }
        // INVARIANT: The QP is new, and `rings` keeps its function running.
        Ok(Self {
            record: Some(Record(qp)),
            icid: answer.icid,
            event_handle,
            requested: State::Reset,
            abort_start: None,
            endpoint: None,
            rings,
        })
    }

    pub(crate) fn icid(&self) -> u16 {
        self.icid
    }

    fn phase(&self) -> Option<Phase> {
        self.endpoint.as_ref().map(|(endpoint, _)| endpoint.phase())
    }

    pub(crate) fn state(&self) -> State {
        match (self.phase(), self.requested) {
            (Some(Phase::Closed), _) | (_, State::Error) => State::Error,
            (Some(Phase::Established), State::Sqd) => State::Sqd,
            (Some(Phase::Established), _) => State::Rts,
            (_, state) => state,
        }
    }

    fn set_state(&mut self, state: State) {
        let before = self.state();
        self.requested = state;
        if before != state {
            trace::qp_state(
                self.rings.function().device(),
                self.icid.into(),
                before,
                state,
            );
        }
    }

    /// Makes the endpoint of the QP's one connection, for which `params` must be within qed's limits.
    fn new_endpoint(&self, params: &Params<'_>) -> Result<(Arc<Endpoint>, Cookie)> {
        let function = self.rings.function();
        let limits = function.limits();
        if self.endpoint.is_some() {
            return Err(EISCONN);
        }
        if self.requested == State::Error
            || params.ird > limits.max_qp_rd_atom
            || params.ord > limits.max_qp_init_rd_atom
        {
            return Err(EINVAL);
        }
        let listener = function.listener().clone();
        let endpoint = Endpoint::new(function.device(), listener, self.event_handle);
        let endpoint = Arc::new(endpoint, GFP_KERNEL)?;
        Ok((endpoint.clone(), Cookie::new(function.qed(), endpoint)?))
    }

    fn record(&self) -> Result<*mut raw::qed_rdma_qp> {
        Ok(self.record.as_ref().ok_or(EINVAL)?.0.as_ptr())
    }

    pub(crate) fn connect(&mut self, path: &Path, params: &Params<'_>) -> Result {
        let function = self.rings.function();
        let (ip_version, local_ip) = cm_info::ip_to_raw(path.local.ip());
        let (remote_version, remote_ip) = cm_info::ip_to_raw(path.remote.ip());
        if ip_version != remote_version {
            return Err(EAFNOSUPPORT);
        }
        let headers = if path.local.is_ipv4() { 40 } else { 60 };
        let endpoint = self.new_endpoint(params)?;
        let mut request = raw::qed_iwarp_connect_in {
            event_cb: Some(late_endpoints::callback),
            cb_context: endpoint.1.context(),
            qp: self.record()?,
            cm_info: raw::qed_iwarp_cm_info {
                ip_version,
                remote_ip,
                local_ip,
                remote_port: path.remote.port(),
                local_port: path.local.port(),
                vlan: path.vlan_id.unwrap_or(0),
                ord: params.ord,
                ird: params.ird,
                private_data_len: cm_info::outgoing_length(params.private_data)?,
                private_data: params.private_data.as_ptr().cast(),
            },
            mss: function
                .mtu()
                .checked_sub(headers)
                .ok_or(EINVAL)?
                .try_into()?,
            remote_mac_addr: path.destination_mac,
            local_mac_addr: function.netdev().address(),
        };
        let Qed { rdma, context, .. } = function.qed();
        let mut answer = raw::qed_iwarp_connect_out::default();
        // SAFETY: We own the QP, which has no endpoint, by the type invariant. The private data fits.
        let status = unsafe { call!(rdma, iwarp_connect(context, &mut request, &mut answer)) };
        let result = function.ramrod_result(c"connect", self.icid, status);
        // It takes a connection id too.
        let result = result.or_else(|_| quirks::id_alloc_result(status));
        self.rings.leak_on_timeout(result)?;
        // INVARIANT: After a failure qed has taken the endpoint away again.
        self.endpoint = Some(endpoint);
        Ok(())
    }

    pub(crate) fn accept(&mut self, id: RequestId, params: &Params<'_>) -> Result {
        let function = self.rings.function().clone();
        let endpoint = self.new_endpoint(params)?;
        let mut request = raw::qed_iwarp_accept_in {
            ep_context: core::ptr::null_mut(),
            cb_context: endpoint.1.context(),
            qp: self.record()?,
            private_data: params.private_data.as_ptr().cast(),
            private_data_len: cm_info::outgoing_length(params.private_data)?,
            ord: params.ord,
            ird: params.ird,
        };
        let requests = function.requests()?;
        let pending = requests.take(id)?;
        request.ep_context = pending.context();
        // INVARIANT: qed gives the QP the endpoint even if it fails.
        self.endpoint = Some(endpoint);

        let Qed { rdma, context, .. } = function.qed();
        // SAFETY: We own the QP, which has no other endpoint, by the type invariant, and the request is
        // ours to answer, also after a try that has sent nothing. The private data fits.
        let status = quirks::retry_on_enomem(|| unsafe {
            let status = call!(rdma, iwarp_accept(context, &mut request));
            if status == ENOMEM.to_errno() {
                // qed has put its record into the error state.
                let mut idle = QpAttr::default().to_params(State::Init);
                call!(rdma, rdma_modify_qp(context, request.qp, &mut idle));
            }
            status
        });
        let result = function.ramrod_result(c"accept", self.icid, status);
        if let Err(error) = result {
            if !quirks::timed_out(error) {
                // SAFETY: The function runs. Firmware has heard nothing, so the request still waits.
                unsafe { requests.send_rejection(function.dev(), pending, &[]) }.ok();
            }
            // qed's record would free an endpoint that is still in use.
            self.leak(error);
        }
        result
    }

    /// Tells qed of a state. SQD starts an orderly close, and the error state aborts.
    fn send_modify(&mut self, state: State) -> Result {
        let qp = self.record()?;
        let function = self.rings.function();
        let Qed { rdma, context, .. } = function.qed();
        let modify = |state| {
            let mut params = QpAttr::default().to_params(state);
            // SAFETY: We own the QP by the type invariant, and `&mut` keeps calls on it apart.
            unsafe { call!(rdma, rdma_modify_qp(context, qp, &mut params)) }
        };
        let mut status = modify(state);
        if status == ENOMEM.to_errno() {
            // qed has recorded the state and sent nothing. From its idle state it sends an abort anew.
            status = quirks::retry_on_enomem(|| {
                modify(State::Init);
                modify(State::Error)
            });
        }
        let result = function.ramrod_result(c"modify_qp", self.icid, status);
        self.rings.leak_on_timeout(result)
    }

    /// Waits until the endpoint, if there is one, has come to `phase`. A recovery makes that pointless.
    fn wait_for(&self, phase: Phase, start: Instant<Monotonic>) -> Result {
        let dev = self.rings.function().dev();
        let has_come = || match self.phase() {
            Some(now) if now < phase && dev.is_recovering() => Err(ENODEV),
            Some(now) if now < phase => Ok(false),
            _ => Ok(true),
        };
        let left = PATIENCE
            .as_millis()
            .saturating_sub(start.elapsed().as_millis());
        read_poll_timeout(
            has_come,
            |&yes| yes,
            POLL_INTERVAL,
            Delta::from_millis(left),
        )
        .map(drop)
    }

    /// Moves to the error state, and returns when firmware has stopped using the QP's buffers.
    ///
    /// After `ETIMEDOUT` it can be called again, and then waits no more.
    fn abort(&mut self) -> Result {
        if self.requested == State::Error && self.abort_start.is_none() {
            return Ok(());
        }
        let start = self.abort_start.take().unwrap_or_else(Instant::now);
        let result = self
            .wait_for(Phase::Established, start)
            .and_then(|()| self.send_modify(State::Error))
            .and_then(|()| self.wait_for(Phase::Failed, start));
        self.set_state(State::Error);
        match result {
            // A recovery has ended all DMA, so only qed's record is lost.
            Err(error) if error == ENODEV => {
                self.record = None;
                return Ok(());
            }
            Err(error) if error == ETIMEDOUT => self.abort_start = Some(start),
            Err(error) => self.leak(error),
            Ok(()) => {}
        }
        result
    }

    /// Gives the QP up without firmware's consent.
    fn leak(&mut self, cause: Error) {
        self.record = None;
        self.requested = State::Error;
        self.abort_start = None;
        self.rings.leak_on_error(Err(cause));
        self.rings
            .function()
            .dev()
            .has_leaked_qp
            .store(true, Relaxed);
    }

    pub(crate) fn modify(&mut self, state: State) -> Result {
        match (self.state(), state) {
            (_, State::Error) => return self.abort(),
            (State::Rts, State::Sqd) => self.send_modify(State::Sqd)?,
            // There is nothing to close, or the peer was first.
            (_, State::Sqd) => return Ok(()),
            // To qed these are all one state.
            (State::Reset | State::Init | State::Rtr, State::Init | State::Rtr) => {}
            (now, _) if now == state => return Ok(()),
            (_, State::Reset) => return Err(EOPNOTSUPP),
            _ => return Err(EINVAL),
        }
        self.set_state(state);
        Ok(())
    }

    /// It costs no ramrod.
    pub(crate) fn query(&mut self) -> QpStatus {
        let Qed { rdma, context, .. } = self.rings.function().qed();
        let mut answer = raw::qed_rdma_query_qp_out_params::default();
        let is_established = self.phase() == Some(Phase::Established);
        if let (Ok(qp), true) = (self.record(), is_established) {
            // SAFETY: We own the QP by the type invariant, and `&mut` keeps calls on it apart.
            unsafe { call!(rdma, rdma_query_qp(context, qp, &mut answer)) };
        }
        QpStatus {
            rq_psn: 0,
            sq_psn: 0,
            draining: self.state() == State::Sqd,
            read_depths: is_established
                .then_some((answer.max_rd_atomic, answer.max_dest_rd_atomic)),
        }
    }

    /// Destroys the QP in firmware. qed would free an endpoint that has not closed, after a wait of its
    /// own, so such a QP is leaked.
    pub(crate) fn destroy(&mut self) {
        self.abort().unwrap_or_else(|error| self.leak(error));
        let Some(Record(qp)) = self.record.take() else {
            return;
        };
        if self.phase() == Some(Phase::Failed) {
            quirks::flush_tasklet();
        }
        let function = self.rings.function();
        let Qed { rdma, context, .. } = function.qed();
        // SAFETY: We own the QP by the type invariant, and this is its last use. Its endpoint, if it has
        // one, has had its last event, and the tasklet is done with it.
        let status = unsafe { call!(rdma, rdma_destroy_qp(context, qp.as_ptr())) };
        let result = function.ramrod_result(c"destroy_qp", self.icid, status);
        match result {
            Ok(()) => function.id_limits().iwarp_qp_freed(),
            Err(error) => self.leak(error),
        }
    }
}

impl<M> Drop for IwarpQp<M> {
    fn drop(&mut self) {
        self.destroy();
    }
}
