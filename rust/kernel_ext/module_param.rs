// SPDX-License-Identifier: GPL-2.0

//! Module parameters that behave as those of C modules do.
//!
//! The parameters of `module!` cannot be read in sysfs, or be given twice or without a value. These are
//! parsed and shown by the kernel's own operations.
//!
//! C header: [`include/linux/moduleparam.h`](srctree/include/linux/moduleparam.h)

use kernel::{
    bindings,
    module_param::KernelParam,
    prelude::*,
    str,
    sync::atomic::{Atomic, AtomicType, Relaxed},
};

mod sealed {
    use kernel::bindings;

    pub trait Type {
        /// The kernel's operations on a variable of this type.
        const OPS: *const bindings::kernel_param_ops;
    }

    impl Type for bool {
        const OPS: *const bindings::kernel_param_ops = &raw const bindings::param_ops_bool;
    }

    impl Type for u32 {
        const OPS: *const bindings::kernel_param_ops = &raw const bindings::param_ops_uint;
    }
}

/// A `bool` or a `u32` that [`module_param!`](crate::module_param!) has declared.
// The kernel writes it only before the module starts.
pub struct Param<T: AtomicType>(Atomic<T>);

impl Param<bool> {
    /// Whether it is on.
    #[inline]
    pub fn value(&self) -> bool {
        self.0.load(Relaxed)
    }
}

impl Param<u32> {
    /// Its value.
    #[inline]
    pub fn value(&self) -> u32 {
        self.0.load(Relaxed)
    }
}

impl<T: AtomicType + sealed::Type> Param<T> {
    #[doc(hidden)]
    pub const fn new(default: T) -> Self {
        Self(Atomic::new(default))
    }

    #[doc(hidden)]
    pub const fn parameter(&'static self, name: &'static CStr, module: &ThisModule) -> KernelParam {
        KernelParam::new(bindings::kernel_param {
            name: str::as_char_ptr_in_const_context(name),
            mod_: module.as_ptr(),
            ops: T::OPS,
            perm: 0o444,
            level: -1,
            flags: 0,
            __bindgen_anon_1: bindings::kernel_param__bindgen_ty_1 {
                arg: self.0.as_ptr().cast(),
            },
        })
    }
}

/// Declares a [`Param`], given the module's name, and the parameter's declaration and description.
#[allow(clippy::crate_in_macro_def)] // The module is that of the calling crate.
#[macro_export]
macro_rules! module_param {
    ($module:literal, $name:ident: $type:ty = $default:expr, $description:literal) => {
        #[allow(non_upper_case_globals)]
        pub(crate) static $name: $crate::module_param::Param<$type> =
            $crate::module_param::Param::new($default);

        #[cfg(MODULE)]
        $crate::module_param!(@describe "", $name, $type, $description);
        #[cfg(not(MODULE))]
        $crate::module_param!(@describe concat!($module, "."), $name, $type, $description);
    };
    (@describe $prefix:expr, $name:ident, $type:ty, $description:literal) => {
        const _: () = {
            #[link_section = "__param"]
            #[used]
            static PARAMETER: ::kernel::module_param::KernelParam = $crate::module_param::Param::parameter(
                &$name,
                ::kernel::c_str!(concat!($prefix, stringify!($name))),
                ::kernel::module::this_module::<crate::LocalModule>(),
            );

            const TEXT: &str = concat!(
                concat!($prefix, "parmtype=", stringify!($name), ":", stringify!($type), "\0"),
                concat!($prefix, "parm=", stringify!($name), ":", $description, "\0"),
            );
            #[link_section = ".modinfo"]
            #[used]
            static INFO: [u8; TEXT.len()] = *TEXT.as_bytes().first_chunk().unwrap();
        };
    };
}
