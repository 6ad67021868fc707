//! The node of a model that a step, a tensor or an error comes from.

use etalon_ops::Origin;

use crate::proto;

impl proto::Node {
    pub(crate) fn origin(&self) -> Origin {
        let kind = match proto::is_standard(&self.domain) {
            true => self.op_type.clone(),
            false => format!("{}.{}", self.domain, self.op_type),
        };
        Origin { name: self.name.clone(), kind }
    }
}
