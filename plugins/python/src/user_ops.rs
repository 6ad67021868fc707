//! The ops of `--op`, as the parent describes them to a worker.

use std::sync::LazyLock;

use etalon_host::USER_OPS_VARIABLE;
use serde_json::{Map, Value, json};

/// By name, each with `tuples`, the attributes that are tuples even of one; `usual`, the attributes of its default
/// case; and `model`, the `ModelSpec` of `etalon_worker/kernelbench.py` or null.
pub static USER_OPS: LazyLock<Map<String, Value>> = LazyLock::new(|| {
    let text = std::env::var(USER_OPS_VARIABLE).unwrap_or_default();
    serde_json::from_str(&text).unwrap_or_default()
});

/// Whether one of an op's lists has this item.
pub fn lists(op: &Value, list: &str, item: Value) -> bool {
    op[list].as_array().is_some_and(|all| all.contains(&item))
}

/// Those that a `ModelNew` can serve.
pub fn models() -> Value {
    let all = USER_OPS.iter().filter(|(_, op)| !op["model"].is_null());
    json!(Map::from_iter(all.map(|(name, op)| (name.clone(), op["model"].clone()))))
}
