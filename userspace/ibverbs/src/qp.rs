// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Creating and destroying queue pairs.

mod state;

use core::cell::UnsafeCell;
use core::ffi::c_int;
use core::ptr::{null, null_mut};
use std::sync::Mutex;

pub(crate) use self::state::has_failed_unnoticed;
use self::state::ProbeRegistration;
pub use self::state::{Modification, QpProbe, QpState};
use crate::command::{plain, Creation};
use crate::error::{self, check};
use crate::log::refused;
use crate::object::{Object, UninitObject};
use crate::post::builder::{self, Batch, PLAIN_OPERATIONS};
use crate::{context, Control, Cq, DeviceFile, Domain, Errno, Lock, Provider, Result, Srq};

/// The capacities of a QP.
pub type QpCap = sys::ibv_qp_cap;

/// The type of a QP, with what it completes into.
pub enum QpKind<P: Provider> {
    /// A reliable connection.
    Rc {
        /// The CQ of its sends.
        send_cq: Cq<P::Cq>,
        /// The CQ of its receives.
        recv_cq: Cq<P::Cq>,
        /// The SRQ that it has instead of a receive queue.
        srq: Option<Srq<P>>,
    },
    /// The sending end of an XRC connection.
    XrcSend(Cq<P::Cq>),
    /// The receiving end of an XRC connection, which has no queue.
    XrcRecv,
}

impl<P: Provider> QpKind<P> {
    /// Whether it is the sending end of an XRC connection.
    pub fn is_xrc_send(&self) -> bool {
        matches!(self, Self::XrcSend(_))
    }

    /// The CQs of its sends and of its receives.
    pub fn cqs(&self) -> [Option<&Cq<P::Cq>>; 2] {
        match self {
            Self::Rc {
                send_cq, recv_cq, ..
            } => [Some(send_cq), Some(recv_cq)],
            Self::XrcSend(send_cq) => [Some(send_cq), None],
            Self::XrcRecv => [None, None],
        }
    }
}

/// What a provider makes a QP from: its own data, and the queues that the QP has.
pub type QpParts<P> = (
    <P as Provider>::Qp,
    Option<<P as Provider>::Sq>,
    Option<<P as Provider>::Rq>,
);

/// A QP.
pub struct Qp<P: Provider> {
    pub(crate) send: Lock<Option<P::Sq>>,
    pub(crate) receive: Lock<Option<P::Rq>>,
    /// The provider's data, unless the QP was only opened by number.
    pub data: Option<P::Qp>,
    /// Its type.
    pub kind: QpKind<P>,
    pub(crate) batch: UnsafeCell<Batch>,
    /// As far as the provider has followed it. Holding this keeps modifications apart.
    state: Mutex<QpState>,
    /// What it was created with. A kernel driver does not know what the provider's rings hold.
    created: Option<(QpCap, bool)>,
    _registration: Option<ProbeRegistration>,
    _domain: Domain,
}

pub(crate) type QpObject<P> = Object<sys::verbs_qp, Qp<P>>;

impl<P: Provider> Qp<P> {
    /// Runs `action` on the send queue, under its lock, if the QP has one.
    pub fn with_send(&self, control: &mut Control, action: impl FnOnce(&mut P::Sq)) {
        self.send.with(control, |queue| queue.as_mut().map(action));
    }

    /// Runs `action` on the receive queue, under its lock, if the QP has one.
    pub fn with_receive(&self, control: &mut Control, action: impl FnOnce(&mut P::Rq)) {
        self.receive
            .with(control, |queue| queue.as_mut().map(action));
    }

    fn new(
        data: Option<P::Qp>,
        send: Option<P::Sq>,
        receive: Option<P::Rq>,
        kind: QpKind<P>,
        domain: Domain,
    ) -> Self {
        let (send, receive) = (
            Lock::new(send, domain.is_threaded()),
            Lock::new(receive, domain.is_threaded()),
        );
        Self {
            send,
            receive,
            data,
            kind,
            batch: UnsafeCell::default(),
            state: Mutex::new(QpState::Reset),
            created: None,
            _registration: None,
            _domain: domain,
        }
    }
}

/// The command that creates a QP.
pub struct CreateQp<'a, P: Provider> {
    /// Its type.
    pub kind: &'a QpKind<P>,
    /// The capacities that the program asks for, and is then told that it has.
    pub capacities: QpCap,
    /// Whether every send is signaled.
    pub signal_all: bool,
    /// Where the rings are to come from.
    pub domain: &'a Domain,
    context: *mut sys::ibv_context,
    attributes: sys::ibv_qp_init_attr_ex,
    header: *mut sys::verbs_qp,
    creation: Creation,
    registration: Option<ProbeRegistration>,
}

impl<P: Provider> CreateQp<'_, P> {
    /// The context's file.
    pub fn file(&self) -> DeviceFile<'_> {
        // SAFETY: `create` makes this command only with an open context, which by the verbs
        // contract stays open during the verb. The result borrows the command.
        unsafe { DeviceFile::new((*self.context).cmd_fd) }
    }

    /// A way to have the kernel look at the QP, once it exists.
    pub fn probe(&mut self) -> Result<QpProbe> {
        let registration = self
            .registration
            .take()
            .map_or_else(ProbeRegistration::new, Ok)?;
        Ok(self.registration.insert(registration).probe())
    }

    /// Has the kernel create the QP.
    pub fn execute<const N: usize, const M: usize, R: From<[u8; M]>>(
        &mut self,
        request: impl Into<[u8; N]>,
    ) -> Result<R> {
        // SAFETY: By the verbs contract the context and the objects in the attributes are live.
        // `create` keeps the header allocated and to itself while the command exists. `execute`
        // passes buffers of the sizes that it gives.
        self.creation.execute(request, |a, b, c, d| unsafe {
            sys::ibv_cmd_create_qp_ex(self.context, self.header, &mut self.attributes, a, b, c, d)
        })
    }
}

pub(crate) fn install<P: Provider>(operations: &mut sys::verbs_context_ops) {
    operations.create_qp = Some(create_qp::<P>);
    operations.create_qp_ex = Some(create_qp_ex::<P>);
    operations.open_qp = Some(open_qp::<P>);
    operations.query_qp = Some(state::query_qp::<P>);
    operations.modify_qp = Some(state::modify_qp::<P>);
    operations.destroy_qp = Some(destroy_qp::<P>);
}

/// The fields that both kinds of attributes start with.
fn basic(asked: &sys::ibv_qp_init_attr) -> sys::ibv_qp_init_attr_ex {
    let sys::ibv_qp_init_attr {
        qp_context,
        send_cq,
        recv_cq,
        srq,
        cap,
        qp_type,
        sq_sig_all,
    } = *asked;
    sys::ibv_qp_init_attr_ex {
        qp_context,
        send_cq,
        recv_cq,
        srq,
        cap,
        qp_type,
        sq_sig_all,
        ..Default::default()
    }
}

unsafe extern "C" fn create_qp<P: Provider>(
    pd: *mut sys::ibv_pd,
    asked: *mut sys::ibv_qp_init_attr,
) -> *mut sys::ibv_qp {
    // SAFETY: By the verbs contract the PD is a live one of `P`, so its context is open, `asked` is
    // writable, and the objects that it names are null or live.
    error::pointer(|| unsafe {
        let attributes = sys::ibv_qp_init_attr_ex {
            comp_mask: sys::IBV_QP_INIT_ATTR_PD,
            pd,
            ..basic(&*asked)
        };
        create::<P>((*pd).context, attributes, false, &mut (*asked).cap)
    })
}

unsafe extern "C" fn create_qp_ex<P: Provider>(
    context: *mut sys::ibv_context,
    asked: *mut sys::ibv_qp_init_attr_ex,
) -> *mut sys::ibv_qp {
    const PD: u32 = sys::IBV_QP_INIT_ATTR_PD;
    const XRCD: u32 = sys::IBV_QP_INIT_ATTR_XRCD;
    const FLAGS: u32 = sys::IBV_QP_INIT_ATTR_CREATE_FLAGS;
    const BUILDERS: u32 = sys::IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    // SAFETY: By the verbs contract the context is an open one of `P`, `asked` is writable, and the
    // objects that it names are null or live. An older program's struct ends at the mask, so later
    // fields are read only if that names them. It starts as an `ibv_qp_init_attr` does.
    error::pointer(|| unsafe {
        let mask = (*asked).comp_mask;
        ensure!(
            mask & !(PD | XRCD | FLAGS | BUILDERS) == 0,
            UNSUPPORTED,
            "a QP's comp_mask may have {:#x}, not {mask:#x}",
            PD | XRCD | FLAGS | BUILDERS
        );
        let flags = if mask & FLAGS != 0 {
            (*asked).create_flags
        } else {
            0
        };
        ensure!(
            flags == 0,
            UNSUPPORTED,
            "a QP's create_flags must be 0, not {flags:#x}"
        );
        if mask & BUILDERS != 0 {
            check_builders::<P>(context, (*asked).send_ops_flags)?;
        }
        let attributes = sys::ibv_qp_init_attr_ex {
            comp_mask: mask & (PD | XRCD),
            pd: if mask & PD != 0 {
                (*asked).pd
            } else {
                null_mut()
            },
            xrcd: if mask & XRCD != 0 {
                (*asked).xrcd
            } else {
                null_mut()
            },
            ..basic(&*asked.cast())
        };
        create::<P>(context, attributes, mask & BUILDERS != 0, &mut (*asked).cap)
    })
}

/// Checks that the device has the operations that the program wants `ibv_wr_*` calls for.
///
/// # Safety
///
/// `context` must be an open one of `P`.
unsafe fn check_builders<P: Provider>(context: *mut sys::ibv_context, wanted: u64) -> Result {
    const ATOMICS: u32 =
        sys::IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | sys::IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
    let mut device = sys::ibv_device_attr_ex::default();
    if wanted & !u64::from(PLAIN_OPERATIONS) != 0 {
        // SAFETY: The caller promises an open context of `P`. The input may be null, and `device`
        // is a local of the size that is passed.
        check(unsafe {
            context::query_device::<P>(
                context,
                null(),
                &mut device,
                size_of::<sys::ibv_device_attr_ex>(),
            )
        })?;
    }
    let atomics = if device.orig_attr.atomic_cap != sys::IBV_ATOMIC_NONE {
        ATOMICS
    } else {
        0
    };
    let bind = if device.orig_attr.max_mw > 0 {
        sys::IBV_QP_EX_WITH_BIND_MW
    } else {
        0
    };
    // SAFETY: The caller promises an open context of `P`.
    let lacking = match unsafe { context::provider::<P>(context) }.has_immediates() {
        true => 0,
        false => sys::IBV_QP_EX_WITH_SEND_WITH_IMM | sys::IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM,
    };
    let offered = (PLAIN_OPERATIONS | atomics | bind) & !lacking;
    ensure!(
        wanted & !u64::from(offered) == 0,
        UNSUPPORTED,
        "a QP's send_ops_flags may have {offered:#x}, not {wanted:#x}"
    );
    Ok(())
}

/// # Safety
///
/// The context, and the objects that the QP's type needs, must be null or live ones of `P`.
unsafe fn create<P: Provider>(
    context: *mut sys::ibv_context,
    mut attributes: sys::ibv_qp_init_attr_ex,
    builders: bool,
    capacities: &mut QpCap,
) -> Result<*mut sys::verbs_qp> {
    // SAFETY: The caller promises an open context of `P`, and that the objects are null or live
    // ones of `P`. No other thread has the new header, and `complete` destroys it only if the
    // kernel has created its QP. libibverbs gives the program the builders only with `VERBS_QP_EX`,
    // which is set only if there is a send queue.
    unsafe {
        let cq = |cq| {
            Cq::of(cq).ok_or_else(|| refused(Errno::INVALID, format_args!("a QP's CQ is null")))
        };
        let kind = match attributes.qp_type {
            sys::IBV_QPT_RC => QpKind::Rc {
                send_cq: cq(attributes.send_cq)?,
                recv_cq: cq(attributes.recv_cq)?,
                srq: Srq::of(attributes.srq),
            },
            sys::IBV_QPT_XRC_SEND => QpKind::XrcSend(cq(attributes.send_cq)?),
            sys::IBV_QPT_XRC_RECV => QpKind::XrcRecv,
            other => {
                return Err(refused(
                    Errno::UNSUPPORTED,
                    format_args!("a QP is RC or XRC, not of type {other}"),
                ))
            }
        };
        let owned = if let QpKind::XrcRecv = kind {
            !attributes.xrcd.is_null()
        } else {
            !attributes.pd.is_null()
        };
        ensure!(
            owned,
            INVALID,
            "an XRC receiver needs an xrcd, and any other QP a pd"
        );
        ensure!(
            !matches!(&kind, QpKind::Rc { srq: Some(srq), .. } if srq.is_xrc()),
            INVALID,
            "an RC QP cannot use an XRC SRQ"
        );
        if !matches!(kind, QpKind::Rc { srq: None, .. }) {
            // Without a receive queue these are to be ignored, but the kernel would check them.
            (attributes.cap.max_recv_wr, attributes.cap.max_recv_sge) = (0, 0);
        }
        let domain = Domain::of(attributes.pd);
        let uninit = UninitObject::<sys::verbs_qp, Qp<P>>::new()?;
        let header = uninit.header();
        if builders {
            builder::extend::<P>(&mut *header.cast());
        }
        let mut command = CreateQp {
            kind: &kind,
            capacities: attributes.cap,
            signal_all: attributes.sq_sig_all != 0,
            domain: &domain,
            context,
            attributes,
            header,
            creation: Creation::default(),
            registration: None,
        };
        let created = context::provider::<P>(context).create_qp(&mut command);
        let (data, send, receive) = command
            .creation
            .complete(created, || sys::ibv_cmd_destroy_qp(header.cast()))?;
        *capacities = command.capacities;
        if builders && send.is_some() {
            (*header).comp_mask |= sys::VERBS_QP_EX;
        }
        let (created, _registration) = (
            Some((*capacities, command.signal_all)),
            command.registration,
        );
        // The registration goes into the QP's data, which is dropped before the header is freed.
        _registration
            .iter()
            .for_each(|it| it.connect(header.cast()));
        Ok(uninit.finish(Qp {
            created,
            _registration,
            ..Qp::new(Some(data), send, receive, kind, domain)
        }))
    }
}

unsafe extern "C" fn open_qp<P: Provider>(
    context: *mut sys::ibv_context,
    asked: *mut sys::ibv_qp_open_attr,
) -> *mut sys::ibv_qp {
    error::pointer(|| {
        let uninit = UninitObject::<sys::verbs_qp, Qp<P>>::new()?;
        let bytes = size_of::<sys::verbs_qp>() as c_int;
        // SAFETY: By the verbs contract the context is open and `asked` is readable. `uninit` keeps
        // a header of `bytes` allocated and to itself. `plain` passes buffers of the sizes that it
        // gives.
        plain(|a, b, c, d| unsafe {
            sys::ibv_cmd_open_qp(context, uninit.header(), bytes, asked, a, b, c, d)
        })?;
        Ok(uninit.finish(Qp::new(
            None,
            None,
            None,
            QpKind::XrcRecv,
            Domain::default(),
        )))
    })
}

unsafe extern "C" fn destroy_qp<P: Provider>(qp: *mut sys::ibv_qp) -> c_int {
    // SAFETY: By the verbs contract the QP is a live one of ours, and the program does not use it
    // after a successful destroy, so its reference is ours to release.
    error::code(|| unsafe {
        check(sys::ibv_cmd_destroy_qp(qp))?;
        P::qp_destroyed(QpObject::<P>::of(qp));
        QpObject::<P>::release(qp);
        Ok(())
    })
}
