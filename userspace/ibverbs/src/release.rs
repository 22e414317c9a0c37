// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What differs between the releases of libibverbs, so that one library serves them all.
//!
//! A library for each private interface would not do: release 62 has changed the table of
//! operations and the context, and kept the interface of 59.

use core::ffi::{c_int, c_void, CStr};
use core::mem::{offset_of, transmute};
use core::ptr::{null_mut, NonNull};
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};

use crate::{log::refused, Errno};

/// What a release has added to the one before.
struct Addition {
    release: Release,
    /// How many function pointers it has put at the start of `verbs_context`.
    context_words: usize,
    /// Its members of `verbs_context_ops`, by their places in the newest release's.
    operations: &'static [usize],
}

const ADDITIONS: [Addition; 4] = [
    Addition {
        release: Release(59),
        context_words: 3,
        operations: &[3, 28, 83],
    },
    Addition {
        release: Release(62),
        context_words: 1,
        operations: &[44, 72],
    },
    Addition {
        release: Release(64),
        context_words: 2,
        operations: &[1, 45],
    },
    Addition {
        release: Release::NEWEST,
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

/// A release of rdma-core.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) struct Release(u8);

/// The release of the loaded libibverbs, by the name of its file.
fn find_release() -> Option<Release> {
    let mut path = [0u8; libc::PATH_MAX as usize];
    // SAFETY: `Dl_info` is pointers, which may be null. `dladdr` fills it in, with a C string if it
    // succeeds. `realpath` writes at most `PATH_MAX` bytes.
    let found = unsafe {
        let mut library: libc::Dl_info = core::mem::zeroed();
        libc::dladdr(sys::verbs_set_ops as *const c_void, &mut library) != 0
            && !libc::realpath(library.dli_fname, path.as_mut_ptr().cast()).is_null()
    };
    Release::of_file(path.split(|&byte| byte == 0).next().filter(|_| found)?)
}

/// Finds the release, and registers a provider with it if it is known. If not, the devices are left
/// to other providers.
///
/// # Safety
///
/// As for `verbs_register_driver`: `operations` must stay valid, and no other thread may change
/// libibverbs' list of providers.
pub(crate) unsafe fn register(operations: *const sys::verbs_device_ops) {
    type Registrar = unsafe extern "C" fn(*const sys::verbs_device_ops);
    let known = Release::OLDEST..=Release::NEWEST;
    let Some(release) = find_release().filter(|it| known.contains(it)) else {
        let (oldest, newest) = (Release::OLDEST.0, Release::NEWEST.0);
        refused(
            Errno::UNSUPPORTED,
            format_args!("by its file name, libibverbs is of no release from {oldest} to {newest}"),
        );
        return;
    };
    LOADER.store(release.0, Relaxed);
    // SAFETY: The names are C strings, and `dlerror` only takes back the error of a failed search. Each
    // registrar has that type, and the caller has promised what it needs.
    unsafe {
        let find = |name: &&CStr| NonNull::new(libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()));
        let registrar = REGISTRARS.iter().find_map(find);
        libc::dlerror();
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

    /// 56 for `libibverbs.so.1.14.56.1`.
    fn of_file(path: &[u8]) -> Option<Self> {
        match *path.rsplit(|&byte| byte == b'.').nth(1)? {
            [tens @ b'0'..=b'9', ones @ b'0'..=b'9'] => {
                Some(Self((tens - b'0') * 10 + (ones - b'0')))
            }
            _ => None,
        }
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

    #[test]
    fn a_file_names_its_release() {
        let release = |path: &str| Release::of_file(path.as_bytes()).map(|it| it.0);
        assert_eq!(release("/usr/lib/libibverbs.so.1.14.56.1"), Some(56));
        assert_eq!(release("/opt/3.11/libibverbs-0a1b.so.1.18.65.0"), Some(65));
        assert_eq!(release("/opt/3.11/libibverbs.so.1"), None);
        assert_eq!(release("libibverbs.so.1.30.156.0"), None);
    }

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
