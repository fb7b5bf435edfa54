//! Tests that `make test` runs on the kubelet's stand-in, and `make test-node` on a real node.

mod applications;
mod bootstrap;

use super::plane::{Plane, eventually, fetch};

/// Text in which the kubelet would expand or garble every `$` but the last, given a variable `A`.
const TEXT: &str = "pa$$word $(A) $é $A";

/// On a real node, waits until a Service's `address` answers with `text`.
#[track_caller]
fn expect_page(plane: &Plane, address: &str, text: &str) {
    if plane.has_real_node() {
        eventually("the service answers", || {
            let page = fetch(address);
            eprintln!("{address}: {page:?}");
            page.is_ok_and(|page| page == text)
        });
    }
}
