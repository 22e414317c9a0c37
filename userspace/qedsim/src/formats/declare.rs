// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The macros that declare formats, codes and constants.
//!
//! For the layout test each also defines a function that lists C expressions with the values that
//! we believe them to have.

/// The last of its arguments: a default, unless something follows it.
macro_rules! last {
    ($only:expr) => {
        $only
    };
    ($default:expr, $given:expr) => {
        $given
    };
}

/// Declares structures as `Name = c_struct[size] { fields, words }`.
///
/// A field is `name: Type = offset`, with `as "member"` if C calls it something else. A word of
/// bit fields is `@member = offset { name: Type = bit or bits }`; `as "PREFIX"` names its `_SHIFT`
/// and `_MASK` macros if they do not start with the name of the structure.
macro_rules! formats {
    ($($(#[$doc:meta])* $name:ident = $c:ident[$size:literal] {
        $($field:ident $(as $member:literal)?: $type:ty = $offset:literal,)*
        $(@$word:ident $(as $prefix:literal)? = $at:literal {
            $($bit:ident: $bit_type:ty = $low:literal $(..$high:literal)?,)*
        })*
    })*) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Copy, Debug, Default, PartialEq)]
            pub(crate) struct $name {
                $(pub $field: $type,)*
                $($(pub $bit: $bit_type,)*)*
            }

            impl super::Format for $name {
                const SIZE: usize = $size;

                fn parse(bytes: &[u8]) -> Self {
                    Self {
                        $($field: super::value::Value::get(&bytes[$offset..]),)*
                        $($($bit: super::value::get_bits(
                            &bytes[$at..],
                            $low..last!($low + 1 $(, $high)?),
                        ),)*)*
                    }
                }

                fn store(&self, bytes: &mut [u8]) {
                    $(super::value::Value::put(self.$field, &mut bytes[$offset..]);)*
                    $($(super::value::put_bits(
                        &mut bytes[$at..],
                        $low..last!($low + 1 $(, $high)?),
                        self.$bit.into(),
                    );)*)*
                }
            }

            impl std::fmt::Display for $name {
                fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                    $(write!(f, " {}={}", super::plain(stringify!($field)), self.$field)?;)*
                    $($(
                        let name = super::plain(stringify!($bit));
                        write!(f, " {name}={}", u32::from(self.$bit))?;
                    )*)*
                    Ok(())
                }
            }
        )*

        #[cfg(test)]
        pub(super) fn format_facts(facts: &mut super::layout::Facts) {
            $(
                let c = stringify!($c);
                facts.size(c, $size);
                $(facts.field::<$type>(c, last!(stringify!($field) $(, $member)?), $offset);)*
                $(
                    facts.offset(c, stringify!($word), $at);
                    let prefix = last!(c $(, $prefix)?);
                    $(facts.bits(prefix, stringify!($bit), $low..last!($low + 1 $(, $high)?));)*
                )*
            )*
        }
    };
}

/// Declares enumerations as `Name = "C_PREFIX" { Variant = value }`. They display in snake case.
macro_rules! codes {
    ($($(#[$doc:meta])* $name:ident = $prefix:literal {
        $($variant:ident $(as $c:literal)? = $value:literal,)*
    })*) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Copy, Debug, PartialEq, Eq)]
            pub(crate) enum $name {
                $($variant = $value,)*
            }

            impl TryFrom<u8> for $name {
                type Error = String;

                fn try_from(value: u8) -> Result<Self, String> {
                    match value {
                        $($value => Ok(Self::$variant),)*
                        _ => Err(format!("{value} is no known {}", $prefix)),
                    }
                }
            }

            impl std::fmt::Display for $name {
                fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                    f.write_str(&super::snake_case(&format!("{self:?}")))
                }
            }
        )*

        #[cfg(test)]
        pub(super) fn code_facts(facts: &mut super::layout::Facts) {
            $($(facts.value(
                last!(&format!("{}_{}", $prefix, $name::$variant).to_uppercase() $(, $c)?),
                $value,
            );)*)*
        }
    };
}

/// Declares constants as `NAME: type = value`, with `as "expression"` if C has no such name.
macro_rules! constants {
    ($($(#[$doc:meta])* $name:ident $(as $c:literal)?: $type:ty = $value:expr;)*) => {
        $(
            $(#[$doc])*
            pub(crate) const $name: $type = $value;
        )*

        #[cfg(test)]
        pub(super) fn constant_facts(facts: &mut super::layout::Facts) {
            $(facts.value(last!(stringify!($name) $(, $c)?), $name as u64);)*
        }
    };
}
