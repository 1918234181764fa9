//! Enums with a stable name for each variant, and reading those names back.

use core::fmt;

/// Text that names no variant of a policy, priority or status. Its message lists the valid names.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct ParseNameError {
    what: &'static str,
    valid: &'static [&'static str],
}

impl fmt::Display for ParseNameError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "unknown {}; expected one of", self.what)?;
        let mut separator = ": ";
        for name in self.valid {
            write!(f, "{separator}{name}")?;
            separator = ", ";
        }
        Ok(())
    }
}

/// Finds `text` among `valid`, ignoring letter case, `-`, `_` and white space.
pub(crate) fn position(
    text: &str,
    what: &'static str,
    valid: &'static [&'static str],
) -> Result<usize, ParseNameError> {
    fn letters(text: &str) -> impl Iterator<Item = char> {
        text.chars()
            .filter(|c| !matches!(c, '-' | '_') && !c.is_whitespace())
            .map(|c| c.to_ascii_lowercase())
    }
    let matches_text = |name: &&str| letters(name).eq(letters(text));
    let found = valid.iter().position(matches_text);
    found.ok_or(ParseNameError { what, valid })
}

/// Deserializes through `FromStr`, so a config file takes the same spellings as a command line.
#[cfg(feature = "serde")]
pub(crate) struct NameVisitor<T>(pub &'static str, pub core::marker::PhantomData<T>);

#[cfg(feature = "serde")]
impl<T: core::str::FromStr<Err = ParseNameError>> serde::de::Visitor<'_> for NameVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the name of a {}", self.0)
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<T, E> {
        text.parse()
            .map_err(|error| E::custom(format_args!("{text:?}: {error}")))
    }
}

/// Declares an enum that prints, parses and serializes as the names given.
macro_rules! named_enum {
    (
        $(#[$attr:meta])*
        pub enum $Enum:ident: $what:literal {
            $($(#[$variant_attr:meta])* $Variant:ident = $name:literal,)+
        }
    ) => {
        $(#[$attr])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        #[non_exhaustive]
        pub enum $Enum {
            $($(#[$variant_attr])* $Variant,)+
        }

        impl $Enum {
            /// Every variant, at the index of its discriminant.
            pub(crate) const ALL: &[Self] = &[$(Self::$Variant),+];

            /// The variant's stable `snake_case` name, which is also what `Display` prints.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$Variant => $name,)+
                }
            }
        }

        impl core::fmt::Display for $Enum {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                f.pad(self.name())
            }
        }

        /// Reads a name in any letter case, with `-`, `_`, a space or nothing between its words.
        impl core::str::FromStr for $Enum {
            type Err = $crate::ParseNameError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                $crate::name::position(text, $what, &[$($name),+]).map(|index| Self::ALL[index])
            }
        }

        #[cfg(feature = "serde")]
        impl serde::Serialize for $Enum {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.name())
            }
        }

        #[cfg(feature = "serde")]
        impl<'de> serde::Deserialize<'de> for $Enum {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_str($crate::name::NameVisitor($what, core::marker::PhantomData))
            }
        }
    };
}
pub(crate) use named_enum;
