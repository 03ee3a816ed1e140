//! Money, as a whole number of billionths of a US dollar, so that sums are exact.

use std::{fmt, ops::Add};

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{Error, Unexpected, Visitor},
};

use super::schema_as;

const NANOS_PER_DOLLAR: u64 = 1_000_000_000;
const MOST_DOLLARS: f64 = 1e9;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Dollars(pub(crate) u64);

impl Dollars {
    /// `None` unless it is a number from 0 to a billion.
    pub(crate) fn from_number(dollars: f64) -> Option<Self> {
        (0.0..=MOST_DOLLARS).contains(&dollars).then(|| Self((dollars * NANOS_PER_DOLLAR as f64).round() as u64))
    }

    pub(crate) fn as_number(self) -> f64 {
        self.0 as f64 / NANOS_PER_DOLLAR as f64
    }

    /// Every digit, with no sign of the currency.
    pub(crate) fn exact(self) -> String {
        let text = format!("{}.{:09}", self.0 / NANOS_PER_DOLLAR, self.0 % NANOS_PER_DOLLAR);
        text.trim_end_matches('0').trim_end_matches('.').to_owned()
    }
}

impl Add for Dollars {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

/// In cents, unless that would make a small amount look like nothing.
impl fmt::Display for Dollars {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const CENT: u64 = NANOS_PER_DOLLAR / 100;
        if (1..CENT).contains(&self.0) {
            return write!(f, "${}", Self(self.0.next_multiple_of(1000)).exact());
        }
        let cents = self.0.saturating_add(CENT / 2) / CENT;
        write!(f, "${}.{:02}", cents / 100, cents % 100)
    }
}

impl Serialize for Dollars {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_f64(self.as_number())
    }
}

impl<'de> Deserialize<'de> for Dollars {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_f64(Amount)
    }
}

struct Amount;

impl Visitor<'_> for Amount {
    type Value = Dollars;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a number of dollars from 0 to a billion, without quotes or a `$`")
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<Dollars, E> {
        Dollars::from_number(number).ok_or_else(|| E::invalid_value(Unexpected::Float(number), &self))
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Dollars, E> {
        self.visit_f64(number as f64)
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Dollars, E> {
        self.visit_f64(number as f64)
    }
}

schema_as!(Dollars, f64);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_are_exact_and_small_amounts_show() {
        let dollars = |number| Dollars::from_number(number).unwrap();
        assert_eq!(serde_json::to_string(&(dollars(0.1) + dollars(0.2))).unwrap(), "0.3");
        assert_eq!(
            [20.0, 0.0, 1.995, 0.000_012_3].map(|number| dollars(number).to_string()),
            ["$20.00", "$0.00", "$2.00", "$0.000013"]
        );
        assert_eq!([10.0, 0.25].map(|number| dollars(number).exact()), ["10", "0.25"]);
        assert_eq!([-1.0, f64::NAN, f64::INFINITY].map(Dollars::from_number), [None; 3]);
    }
}
