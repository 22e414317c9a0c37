// SPDX-License-Identifier: GPL-2.0

//! The driver's data of an adapter, which its objects stand on.

use crate::{
    cm_timer::CmTimer, error_watch::ErrorWatch, events::Events, removal::Watchdog,
    services::Services, xrcd_ids::XrcdIds,
};
use hsi::Protocol;
use kernel::{fmt, prelude::*, sync::Arc};
use rdma::port::Mtu;

pub(crate) type Device = rdma::Device<Qedr>;
pub(crate) type Caller<'a> = rdma::Caller<'a, Qedr>;

pub(crate) struct Qedr {
    pub(crate) protocol: Protocol,
    pub(crate) services: Arc<Services>,
    pub(crate) events: Arc<Events>,
    /// The doorbells of kernel clients.
    pub(crate) dpi: Arc<qed::Dpi>,
    pub(crate) error_watch: Arc<ErrorWatch>,
    pub(crate) watchdog: Arc<Watchdog>,
    pub(crate) cm_timer: CmTimer,
    pub(crate) xrcd_ids: XrcdIds,
    pub(crate) function: qed::Function,
}

impl Qedr {
    pub(crate) fn new(
        function: &qed::Function,
        services: Arc<Services>,
        events: Arc<Events>,
    ) -> Result<Self> {
        Ok(Self {
            error_watch: ErrorWatch::new(function, events.clone(), services.clone())?,
            watchdog: Watchdog::new(function, services.clone())?,
            cm_timer: CmTimer::new(function, &events, services.clone())?,
            protocol: match function.is_iwarp() {
                true => Protocol::Iwarp,
                false => Protocol::Roce,
            },
            services,
            events,
            dpi: Arc::new(qed::Dpi::new(function)?, GFP_KERNEL)?,
            xrcd_ids: XrcdIds::new()?,
            function: function.clone(),
        })
    }

    pub(crate) fn is_roce(&self) -> bool {
        self.protocol == Protocol::Roce
    }

    pub(crate) fn limits(&self) -> &qed::DeviceAttr {
        self.function.limits()
    }

    /// Refuses a value that is above its limit, and logs both.
    pub(crate) fn check_limit<T: PartialOrd + fmt::Display>(
        &self,
        object: &str,
        field: &str,
        value: T,
        limit: T,
    ) -> Result {
        if value > limit {
            complain!(
                self.function.device(),
                BEYOND_LIMITS,
                "{object} has a {field} of at most {limit}, not {value}"
            );
            return Err(EINVAL);
        }
        Ok(())
    }

    /// The reads and atomic operations that a QP can have under way, in each direction.
    pub(crate) fn max_rd_atomic(&self) -> u8 {
        let limits = self.limits();
        let most = limits.max_qp_init_rd_atom.min(limits.max_qp_rd_atom);
        most.checked_ilog2().map_or(0, |log| 1 << log)
    }

    /// The most pages of a fast registration.
    pub(crate) fn max_fast_pages(&self) -> u32 {
        self.limits().max_mr / 8
    }

    pub(crate) fn mtu(&self) -> Option<Mtu> {
        Mtu::within(self.function.mtu())
    }
}
