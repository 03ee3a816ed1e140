//! The value of `--budget`.

use serde_json::{Value, json};

/// A budget as the API takes it, from the way that people write one.
pub(super) fn parse(text: &str) -> Result<Value, &'static str> {
    const EXPECTED: &str = "expected an amount and a period, such as 20usd/day or 5000000tokens/month, or none";
    let text = text.to_ascii_lowercase().replace([' ', '_'], "");
    if text == "none" {
        return Ok(Value::Null);
    }
    let (amount, per) = text.split_once('/').ok_or(EXPECTED)?;
    Ok(match (amount.strip_suffix("tokens"), amount.strip_suffix("usd").or(amount.strip_prefix('$'))) {
        (Some(tokens), _) => json!({"tokens": tokens.parse::<u64>().map_err(|_| EXPECTED)?, "per": per}),
        (_, Some(usd)) => json!({"usd": usd.parse::<f64>().map_err(|_| EXPECTED)?, "per": per}),
        _ => return Err(EXPECTED),
    })
}
