// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Creating, modifying, querying and destroying shared receive queues.

use core::ffi::c_int;

use crate::command::Creation;
use crate::error::{self, check};
use crate::object::{Object, UninitObject};
use crate::{context, Arc, Cq, Domain, Lock, Provider, Result};

pub(crate) struct SrqData<P: Provider> {
    pub(crate) queue: Lock<Option<P::Srq>>,
    provider: P::SrqData,
    number: u32,
    /// What it was created with. A kernel driver does not know what the provider's ring holds.
    capacity: (u32, u32),
    xrc_cq: Option<Cq<P::Cq>>,
    _domain: Domain,
}

pub(crate) type SrqObject<P> = Object<sys::verbs_srq, SrqData<P>>;

/// A reference to an SRQ.
pub struct Srq<P: Provider>(Arc<SrqObject<P>>);

impl<P: Provider> Srq<P> {
    /// # Safety
    ///
    /// `srq` must be null, or a live one of `P`.
    pub(crate) unsafe fn of(srq: *mut sys::ibv_srq) -> Option<Self> {
        // SAFETY: The caller promises null or a live SRQ of `P`, which `create_srq_ex` has made an
        // `SrqObject<P>`.
        unsafe { Object::share(srq) }.map(Self)
    }

    pub(crate) fn is_xrc(&self) -> bool {
        self.0.xrc_cq.is_some()
    }

    /// The provider's data.
    pub fn data(&self) -> &P::SrqData {
        &self.0.provider
    }
}

/// The command that creates an SRQ.
pub struct CreateSrq<'a, P: Provider> {
    /// The receives that it is to hold.
    pub depth: u32,
    /// The SGEs of each.
    pub sges: u32,
    /// The CQ, if it is an XRC SRQ.
    pub xrc_cq: Option<&'a Cq<P::Cq>>,
    /// Where the ring is to come from.
    pub domain: &'a Domain,
    context: *mut sys::ibv_context,
    attributes: sys::ibv_srq_init_attr_ex,
    header: *mut sys::verbs_srq,
    creation: Creation,
}

impl<P: Provider> CreateSrq<'_, P> {
    /// Has the kernel create the SRQ.
    pub fn execute<const N: usize, const M: usize, R: From<[u8; M]>>(
        &mut self,
        request: impl Into<[u8; N]>,
    ) -> Result<R> {
        // SAFETY: By the verbs contract the context and the objects in the attributes are live.
        // `create_srq_ex` keeps the header allocated and to itself while the command exists.
        // `execute` passes buffers of the sizes that it gives.
        self.creation.execute(request, |a, b, c, d| unsafe {
            sys::ibv_cmd_create_srq_ex(self.context, self.header, &mut self.attributes, a, b, c, d)
        })
    }
}

pub(crate) fn install<P: Provider>(operations: &mut sys::verbs_context_ops) {
    operations.create_srq = Some(create_srq::<P>);
    operations.create_srq_ex = Some(create_srq_ex::<P>);
    operations.get_srq_num = Some(get_srq_num::<P>);
    operations.modify_srq = Some(modify_srq);
    operations.query_srq = Some(query_srq::<P>);
    operations.destroy_srq = Some(destroy_srq::<P>);
}

unsafe extern "C" fn create_srq<P: Provider>(
    pd: *mut sys::ibv_pd,
    asked: *mut sys::ibv_srq_init_attr,
) -> *mut sys::ibv_srq {
    // SAFETY: By the verbs contract the PD is a live one of `P`, so its context is open, and
    // `asked` is readable. The mask names only the PD.
    unsafe {
        let sys::ibv_srq_init_attr { srq_context, attr } = *asked;
        let comp_mask = sys::IBV_SRQ_INIT_ATTR_PD;
        create_srq_ex::<P>(
            (*pd).context,
            &mut sys::ibv_srq_init_attr_ex {
                srq_context,
                attr,
                comp_mask,
                pd,
                ..Default::default()
            },
        )
    }
}

unsafe extern "C" fn create_srq_ex<P: Provider>(
    context: *mut sys::ibv_context,
    asked: *mut sys::ibv_srq_init_attr_ex,
) -> *mut sys::ibv_srq {
    const TYPE: u32 = sys::IBV_SRQ_INIT_ATTR_TYPE;
    const PD: u32 = sys::IBV_SRQ_INIT_ATTR_PD;
    const XRC: u32 = sys::IBV_SRQ_INIT_ATTR_XRCD | sys::IBV_SRQ_INIT_ATTR_CQ;
    // SAFETY: By the verbs contract the context is an open one of `P`, and `asked` and the objects
    // that it names are valid. An older program's struct ends at the mask, so later fields are read
    // only if that names them. No other thread has the new header, and `complete` destroys it only
    // if the kernel has created its SRQ.
    error::pointer(|| unsafe {
        let mask = (*asked).comp_mask;
        ensure!(
            mask & !(TYPE | PD | XRC) == 0,
            UNSUPPORTED,
            "an SRQ's comp_mask may have {:#x}, not {mask:#x}",
            TYPE | PD | XRC
        );
        ensure!(
            mask & PD != 0 && !(*asked).pd.is_null(),
            INVALID,
            "an SRQ needs a pd"
        );
        let mut attributes = sys::ibv_srq_init_attr_ex {
            srq_context: (*asked).srq_context,
            attr: (*asked).attr,
            comp_mask: TYPE | PD,
            srq_type: if mask & TYPE != 0 {
                (*asked).srq_type
            } else {
                sys::IBV_SRQT_BASIC
            },
            pd: (*asked).pd,
            ..Default::default()
        };
        if attributes.srq_type != sys::IBV_SRQT_BASIC {
            let kind = attributes.srq_type;
            ensure!(
                kind == sys::IBV_SRQT_XRC,
                UNSUPPORTED,
                "an SRQ is basic or XRC, not of type {kind}"
            );
            ensure!(
                mask & XRC == XRC && !(*asked).xrcd.is_null() && !(*asked).cq.is_null(),
                INVALID,
                "an XRC SRQ needs an xrcd and a cq"
            );
            (attributes.comp_mask, attributes.xrcd, attributes.cq) =
                (TYPE | PD | XRC, (*asked).xrcd, (*asked).cq);
        }
        let (xrc_cq, domain) = (Cq::of(attributes.cq), Domain::of(attributes.pd));

        let uninit = UninitObject::<sys::verbs_srq, SrqData<P>>::new()?;
        let header = uninit.header();
        let mut command = CreateSrq {
            depth: attributes.attr.max_wr,
            sges: attributes.attr.max_sge,
            xrc_cq: xrc_cq.as_ref(),
            domain: &domain,
            context,
            attributes,
            header,
            creation: Creation::default(),
        };
        let created = context::provider::<P>(context).create_srq(&mut command);
        let (queue, data, number) = command
            .creation
            .complete(created, || sys::ibv_cmd_destroy_srq(header.cast()))?;
        // For an XRC SRQ, libibverbs sets neither.
        ((*header).srq.srq_context, (*header).srq.pd) = ((*asked).srq_context, (*asked).pd);
        let queue = Lock::new(Some(queue), domain.is_threaded());
        Ok(uninit.finish(SrqData {
            queue,
            provider: data,
            number,
            capacity: (attributes.attr.max_wr, attributes.attr.max_sge),
            xrc_cq,
            _domain: domain,
        }))
    })
}

unsafe extern "C" fn get_srq_num<P: Provider>(srq: *mut sys::ibv_srq, number: *mut u32) -> c_int {
    // SAFETY: By the verbs contract the SRQ is a live one of `P`, and `number` is writable.
    unsafe { number.write(SrqObject::<P>::of(srq).number) };
    0
}

unsafe extern "C" fn modify_srq(
    srq: *mut sys::ibv_srq,
    attributes: *mut sys::ibv_srq_attr,
    mask: c_int,
) -> c_int {
    let mut request = sys::ibv_modify_srq::default();
    error::code(|| {
        // The ring cannot grow, whatever the kernel would answer.
        ensure!(
            mask as u32 & sys::IBV_SRQ_MAX_WR == 0,
            UNSUPPORTED,
            "an SRQ cannot be resized; create it larger"
        );
        // SAFETY: By the verbs contract the SRQ is live and `attributes` is readable. `request` is
        // a local of the size that is passed.
        check(unsafe {
            sys::ibv_cmd_modify_srq(
                srq,
                attributes,
                mask,
                &mut request,
                size_of::<sys::ibv_modify_srq>(),
            )
        })
    })
}

unsafe extern "C" fn query_srq<P: Provider>(
    srq: *mut sys::ibv_srq,
    attributes: *mut sys::ibv_srq_attr,
) -> c_int {
    let mut request = sys::ibv_query_srq::default();
    let bytes = size_of_val(&request);
    // SAFETY: By the verbs contract the SRQ is a live one of `P`, and `attributes` is writable.
    // `request` is a local of `bytes`.
    error::code(|| unsafe {
        check(sys::ibv_cmd_query_srq(srq, attributes, &mut request, bytes))?;
        ((*attributes).max_wr, (*attributes).max_sge) = SrqObject::<P>::of(srq).capacity;
        Ok(())
    })
}

unsafe extern "C" fn destroy_srq<P: Provider>(header: *mut sys::ibv_srq) -> c_int {
    // SAFETY: By the verbs contract the SRQ is a live one of ours, and the program does not use it
    // after a successful destroy, so its reference is ours to release.
    error::code(|| unsafe {
        check(sys::ibv_cmd_destroy_srq(header))?;
        P::srq_destroyed(&SrqObject::<P>::of(header).provider);
        SrqObject::<P>::release(header);
        Ok(())
    })
}
