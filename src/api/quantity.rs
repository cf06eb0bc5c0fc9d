use std::str::FromStr;

use serde_json::Value;

/// A Kubernetes quantity by its value, in billionths, so that `0.5` equals `500m`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(pub i128);

impl Quantity {
    /// Users write quantities as strings or as numbers.
    pub fn from_json(value: &Value) -> Result<Self, String> {
        value.as_str().map_or_else(|| value.to_string().parse(), str::parse)
    }
}

impl FromStr for Quantity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        billionths(text.trim()).map(Self).ok_or_else(|| format!("{text:?} is not a quantity such as 500m, 2 or 128Mi"))
    }
}

fn billionths(text: &str) -> Option<i128> {
    let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].iter().position(|unit| *unit == suffix);
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].iter().position(|unit| *unit == suffix);
    let (twos, tens) = match (decimal, binary) {
        (Some(step), _) => (0, 3 * step as i32),
        (_, Some(step)) => (10 * (step + 1), 9),
        _ => (0, 9 + i32::from(suffix.strip_prefix(['e', 'E'])?.parse::<i8>().ok()?)),
    };
    let tens = tens - i32::try_from(fraction.len()).ok()?;
    let (value, scale) = (digits.checked_mul(1 << twos)?, 10_i128.checked_pow(tens.unsigned_abs())?);
    if tens >= 0 { value.checked_mul(scale) } else { Some(value / scale + (value % scale).signum()) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn spellings_of_one_value_are_equal() {
        for (a, b) in [(json!(0.5), "500m"), (json!("1Gi"), "1024Mi"), (json!(1000), "1e3"), (json!(".5Ki"), "512")] {
            assert_eq!(Quantity::from_json(&a).unwrap(), b.parse().unwrap());
        }
        assert!("1G".parse::<Quantity>().unwrap() < "1Gi".parse().unwrap());
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["", "1GB", "m", "1.2.3", "1e999", "1 Gi"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }
}
