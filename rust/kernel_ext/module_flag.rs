// SPDX-License-Identifier: GPL-2.0

//! Boolean module parameters that behave as those of C modules do.
//!
//! The parameters of `module!` cannot be given without a value, or twice. These are parsed by the
//! kernel's own `param_ops_bool`, and can be read in sysfs.
//!
//! C header: [`include/linux/moduleparam.h`](srctree/include/linux/moduleparam.h)

use kernel::{
    bindings,
    module_param::KernelParam,
    prelude::*,
    str,
    sync::atomic::{Atomic, Relaxed},
};

/// A parameter that is off unless the user turns it on. [`module_flag!`](crate::module_flag)
/// declares one.
// The kernel writes it as a C `bool`, and only before the module starts.
pub struct Flag(Atomic<bool>);

impl Flag {
    #[doc(hidden)]
    pub const fn off() -> Self {
        Self(Atomic::new(false))
    }

    /// Whether it is on.
    #[inline]
    pub fn value(&self) -> bool {
        self.0.load(Relaxed)
    }

    #[doc(hidden)]
    pub const fn parameter(&'static self, name: &'static CStr, module: &ThisModule) -> KernelParam {
        KernelParam::new(bindings::kernel_param {
            name: str::as_char_ptr_in_const_context(name),
            mod_: module.as_ptr(),
            ops: &raw const bindings::param_ops_bool,
            perm: 0o444,
            level: -1,
            flags: 0,
            __bindgen_anon_1: bindings::kernel_param__bindgen_ty_1 {
                arg: self.0.as_ptr().cast(),
            },
        })
    }
}

/// Declares a [`Flag`], given the module's name, and the flag's name and description.
#[allow(clippy::crate_in_macro_def)] // The module is that of the calling crate.
#[macro_export]
macro_rules! module_flag {
    ($module:literal, $name:ident, $description:literal) => {
        #[allow(non_upper_case_globals)]
        pub(crate) static $name: $crate::module_flag::Flag = $crate::module_flag::Flag::off();

        #[cfg(MODULE)]
        $crate::module_flag!(@describe "", $name, $description);
        #[cfg(not(MODULE))]
        $crate::module_flag!(@describe concat!($module, "."), $name, $description);
    };
    (@describe $prefix:expr, $name:ident, $description:literal) => {
        const _: () = {
            #[link_section = "__param"]
            #[used]
            static PARAMETER: ::kernel::module_param::KernelParam = $name.parameter(
                ::kernel::c_str!(concat!($prefix, stringify!($name))),
                ::kernel::module::this_module::<crate::LocalModule>(),
            );

            const TEXT: &str = concat!(
                concat!($prefix, "parmtype=", stringify!($name), ":bool\0"),
                concat!($prefix, "parm=", stringify!($name), ":", $description, "\0"),
            );
            #[link_section = ".modinfo"]
            #[used]
            static INFO: [u8; TEXT.len()] = *TEXT.as_bytes().first_chunk().unwrap();
        };
    };
}
