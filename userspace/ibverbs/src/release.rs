// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What differs between the releases of libibverbs, so that one library serves them all.
//!
//! A library for each private interface would not do: release 62 has changed the table of
//! operations and the context, and kept the interface of 59.

use core::ffi::{c_int, c_void, CStr};
use core::mem::{offset_of, transmute};
use core::ptr::{null_mut, NonNull};
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// What a release has added to the one before.
struct Addition {
    release: Release,
    /// A function that came with it.
    function: &'static CStr,
    /// How many function pointers it has put at the start of `verbs_context`.
    context_words: usize,
    /// Its members of `verbs_context_ops`, by their places in the newest release's.
    operations: &'static [usize],
}

const ADDITIONS: [Addition; 5] = [
    Addition {
        release: Release::WITH_CAPABILITY_FILES,
        function: c"verbs_register_driver_57",
        context_words: 0,
        operations: &[],
    },
    Addition {
        release: Release(59),
        function: c"ibv_alloc_dmah",
        context_words: 3,
        operations: &[3, 28, 83],
    },
    Addition {
        release: Release(62),
        function: c"ibv_query_port_speed",
        context_words: 1,
        operations: &[44, 72],
    },
    Addition {
        release: Release(64),
        function: c"ibv_alloc_buf",
        context_words: 2,
        operations: &[1, 45],
    },
    Addition {
        release: Release::NEWEST,
        function: c"ibv_create_comp_cntr",
        context_words: 0,
        operations: &[16, 34, 52, 53, 67, 68, 77, 79, 87, 89],
    },
];

/// The members of the newest release's `verbs_context_ops`.
const OPERATIONS: usize = 93;

/// The function that registers a provider, for each interface that is served.
const REGISTRARS: [&CStr; 5] = [
    c"verbs_register_driver_34",
    c"verbs_register_driver_57",
    c"verbs_register_driver_59",
    c"verbs_register_driver_64",
    c"verbs_register_driver_65",
];

/// The release that has loaded this library.
static LOADER: AtomicU8 = AtomicU8::new(Release::OLDEST.0);

/// A release of rdma-core. It stands for the later ones too, up to the next [`Addition`].
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) struct Release(u8);

/// # Safety
///
/// `library` must be a handle for `dlsym`.
unsafe fn function(library: *mut c_void, name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: The caller vouches for the handle, and `name` is a C string. `dlerror` only takes back
    // the error of a failed search.
    unsafe {
        let found = NonNull::new(libc::dlsym(library, name.as_ptr()));
        libc::dlerror();
        found
    }
}

/// Finds the release, and registers a provider with it if its interface is served.
///
/// # Safety
///
/// As for `verbs_register_driver`: `operations` must stay valid, and no other thread may change
/// libibverbs' list of providers.
pub(crate) unsafe fn register(operations: *const sys::verbs_device_ops) {
    type Registrar = unsafe extern "C" fn(*const sys::verbs_device_ops);
    // SAFETY: This library depends on libibverbs, which is therefore loaded and stays so. Each registrar
    // has that type, and the caller has promised what it needs.
    unsafe {
        // A program can have functions of these names too.
        let library = libc::dlopen(
            c"libibverbs.so.1".as_ptr(),
            libc::RTLD_LAZY | libc::RTLD_NOLOAD,
        );
        if let Some(newest) = ADDITIONS
            .iter()
            .rfind(|it| function(library, it.function).is_some())
        {
            LOADER.store(newest.release.0, Relaxed);
        }
        let registrar = REGISTRARS
            .iter()
            .find_map(|name| function(libc::RTLD_DEFAULT, name));
        if let Some(registrar) = registrar {
            transmute::<NonNull<c_void>, Registrar>(registrar)(operations);
        }
    }
}

impl Release {
    const OLDEST: Self = Self(56);
    const WITH_CAPABILITY_FILES: Self = Self(57);
    const NEWEST: Self = Self(65);
    /// The release whose headers have given the bindings.
    const HEADERS: Self = Self(sys::RELEASE);

    pub(crate) fn loader() -> Self {
        Self(LOADER.load(Relaxed))
    }

    fn later_additions(self) -> impl Iterator<Item = &'static Addition> {
        ADDITIONS.iter().filter(move |it| it.release > self)
    }

    /// Where the `ibv_context` is in its `verbs_context`, of which it is the end.
    pub(crate) fn context_offset(self) -> usize {
        let lacking = |release: Self| -> usize {
            let additions = release.later_additions();
            additions.map(|it| it.context_words).sum::<usize>() * size_of::<usize>()
        };
        offset_of!(sys::verbs_context, context) + lacking(Self::HEADERS) - lacking(self)
    }

    fn has_operation(self, place: usize) -> bool {
        !self
            .later_additions()
            .any(|it| it.operations.contains(&place))
    }

    /// Lays a table of operations out for this release. What the headers lack is left unset.
    fn arrange<T: Copy>(self, table: &[T], unset: T) -> [T; OPERATIONS] {
        let mut given = table.iter().copied();
        let mut members = (0..OPERATIONS).filter_map(|place| {
            let member = Self::HEADERS.has_operation(place).then(|| given.next());
            self.has_operation(place).then_some(member.flatten())
        });
        core::array::from_fn(|_| members.next().flatten().unwrap_or(unset))
    }
}

/// `verbs_set_ops`.
///
/// # Safety
///
/// `context` must be initialized, and not yet in use.
pub(crate) unsafe fn set_operations(
    context: *mut sys::verbs_context,
    operations: sys::verbs_context_ops,
) {
    type Members = [*const (); size_of::<sys::verbs_context_ops>() / size_of::<usize>()];
    // SAFETY: Each member of the table is a function pointer or null.
    let members = unsafe { transmute::<sys::verbs_context_ops, Members>(operations) };
    let arranged = Release::loader().arrange(&members, core::ptr::null());
    // SAFETY: The caller vouches for the context. The table starts with the loader's layout, and
    // libibverbs copies it.
    unsafe { sys::verbs_set_ops(context, arranged.as_ptr().cast()) }
}

/// `ibv_cmd_get_context`, without the capability files that it can pass since release 57.
///
/// # Safety
///
/// `context` must be initialized, and the two buffers have their sizes.
pub(crate) unsafe fn get_context(
    context: *mut sys::verbs_context,
    (request, request_size): (*mut sys::ibv_get_context, usize),
    (response, response_size): (*mut sys::ib_uverbs_get_context_resp, usize),
) -> c_int {
    type Context = *mut sys::verbs_context;
    type Request = *mut sys::ibv_get_context;
    type Response = *mut sys::ib_uverbs_get_context_resp;
    type Old = unsafe extern "C" fn(Context, Request, usize, Response, usize) -> c_int;
    type New = unsafe extern "C" fn(Context, Request, usize, *mut c_void, Response, usize) -> c_int;
    let call = sys::ibv_cmd_get_context as *const ();
    // SAFETY: It is called with the type that it has in the loader's release, and the caller
    // vouches for the arguments. The files may be null.
    unsafe {
        if Release::loader() < Release::WITH_CAPABILITY_FILES {
            let call = transmute::<*const (), Old>(call);
            return call(context, request, request_size, response, response_size);
        }
        let (call, files) = (transmute::<*const (), New>(call), null_mut());
        call(
            context,
            request,
            request_size,
            files,
            response,
            response_size,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As measured in each release's header and library.
    #[test]
    fn each_release_has_its_sizes() {
        for (release, context, operations) in [
            (56, 648, 76),
            (58, 648, 76),
            (61, 672, 79),
            (63, 680, 81),
            (64, 696, 83),
            (65, 696, 93),
        ] {
            let release = Release(release);
            let members = (0..OPERATIONS).filter(|&place| release.has_operation(place));
            assert_eq!(members.count(), operations);
            let end = release.context_offset() + size_of::<sys::ibv_context>();
            assert_eq!(end, context);
        }
    }

    #[test]
    fn an_operation_moves_past_those_that_were_added() {
        let mut table = [false; size_of::<sys::verbs_context_ops>() / 8];
        table
            .get_mut(offset_of!(sys::verbs_context_ops, query_qp) / 8)
            .into_iter()
            .for_each(|it| *it = true);
        let place = |release| {
            Release(release)
                .arrange(&table, false)
                .iter()
                .position(|&it| it)
        };
        assert_eq!(
            [56, 59, 63, 64, 65].map(place),
            [61, 63, 65, 67, 73].map(Some)
        );
    }
}
