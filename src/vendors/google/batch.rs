//! Google's batches, whose body holds whole requests, each with its own credential.

use percent_encoding::percent_decode_str;

use crate::{
    policy::{
        Halt, KeyVisitor, Operation, Refusal, RequestView, VendorRules,
        minting::{self, METHOD_HEADERS, METHOD_PARAMETERS},
        path,
    },
    services::{KeyFields, KeySlot, MintingCall, Service, split_body},
};

const LONGEST_URL: usize = 16 << 10;

pub(in crate::vendors) struct Gmail;

impl VendorRules for Gmail {
    fn visit_keys(&self, fields: &KeyFields<'_>, found: KeyVisitor<'_>) {
        for (range, line) in split_body(fields.body, b"\n") {
            if let Some((name, value)) = line.split_at_checked("authorization:".len())
                && name.eq_ignore_ascii_case(b"authorization:")
            {
                let value = String::from_utf8_lossy(value);
                found(value.split_whitespace().last().unwrap_or_default(), &|| KeySlot::Body(range.clone()));
            }
        }
    }

    fn operations(&self, service: &Service, view: &RequestView<'_>) -> Vec<Operation> {
        let mut operations = minting::operations(service, view);
        match in_batch(&service.minting, view) {
            Ok(calls) => operations.extend(calls.into_iter().map(minting::mint)),
            Err(halt) => operations.push(minting::may_mint(service.minting.iter(), halt)),
        }
        operations
    }
}

/// The minting calls in a batch. Any of its lines could be a request's first.
fn in_batch<'a>(calls: &'a [MintingCall], view: &RequestView<'_>) -> Result<Vec<&'a MintingCall>, Halt> {
    let mut found = Vec::new();
    if !minting::is_mounted_at(view.path, "batch")? {
        return Ok(found);
    }
    let batch = String::from_utf8_lossy(view.text()?).to_ascii_lowercase();
    let mut encodings =
        batch.split("content-transfer-encoding").skip(1).map(|rest| rest.trim_start_matches([':', ' ']));
    if !encodings.all(|rest| ["binary", "8bit", "7bit"].iter().any(|plain| rest.starts_with(plain))) {
        return Err(Refusal::unreadable_body().into());
    }
    let decoded = percent_decode_str(&batch).decode_utf8_lossy().to_ascii_lowercase();
    let may_override = METHOD_HEADERS.iter().chain(&METHOD_PARAMETERS).any(|name| decoded.contains(name));
    for line in batch.split(['\r', '\n']) {
        let mut words = line.split_whitespace();
        let (Some(method), Some(url)) = (words.next(), words.next()) else { continue };
        if !url.contains('/') || !method.bytes().all(|b| b.is_ascii_alphabetic()) {
            continue;
        }
        let path = url.split('?').next().unwrap_or_default();
        if path.len() > LONGEST_URL || path::may_climb(path) {
            return Err(Refusal::ambiguous_path().into());
        }
        let not_yet_found = calls.iter().filter(|call| !found.contains(call));
        found.extend(minting::at_route(not_yet_found, Some(method).filter(|_| !may_override), path));
    }
    Ok(found)
}
