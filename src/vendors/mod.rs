//! All that one vendor needs beyond its catalogue entry.

pub(crate) mod aws;
mod google;

use crate::{policy::VendorRules, services::Service};

struct Ordinary;

impl VendorRules for Ordinary {}

pub(crate) fn rules_of(service: &Service) -> &'static dyn VendorRules {
    match &*service.name {
        "aws" => &aws::rules::AwsRules,
        "gmail" => &google::batch::BatchRules,
        _ => &Ordinary,
    }
}
