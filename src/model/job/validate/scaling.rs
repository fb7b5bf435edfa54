//! The bounds that a group's `scaling` block sets on its count.

use super::Checker;
use crate::model::job::Group;

impl Checker {
    pub(super) fn scaling(&mut self, group: &Group) {
        let [min, max] = ["Min", "Max"].map(|key| {
            let bound = group.scaling_bound(key);
            if !bound.is_null() && !bound.is_u64() {
                let message = format!("Scaling {} must be a whole number, zero or more", key.to_lowercase());
                self.fail(&format!("Scaling.{key}"), message);
            }
            bound.as_u64()
        });
        let (min, max, count) = (min.unwrap_or(0), max.unwrap_or(u64::MAX), u64::from(group.count));
        if max < min {
            self.fail("Scaling.Max", format!("Scaling max {max} is less than its min {min}"));
        } else if count < min {
            self.fail("Count", format!("Task group count {count} is less than the scaling min {min}"));
        } else if count > max {
            self.fail("Count", format!("Task group count {count} is greater than the scaling max {max}"));
        }
    }
}
