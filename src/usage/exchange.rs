//! The metered calls of one exchange: a request has one, and a WebSocket any number.

use std::collections::VecDeque;

use http::{HeaderMap, StatusCode};

use super::{
    charge::Charge,
    estimate::ReplyEnd,
    meter::Meter,
    reply::{ReplyReader, Report},
};

/// Enough to notice an event that is repeated.
const MOST_IDS_KEPT: usize = 16;

#[derive(Default)]
pub(crate) struct ExchangeUsage {
    /// Oldest first.
    open: Vec<OpenCall>,
    /// Reads the reply, or a WebSocket's current message.
    reader: ReplyReader,
    /// The status of the reply, once that has begun.
    status: Option<StatusCode>,
    /// Whether the gateway has asked for usage that the client did not.
    pub(crate) has_asked_for_usage: bool,
    /// For an answer that a WebSocket starts with no call of its own, as after `response.steer`.
    last_call: Option<Meter>,
    /// How many of a WebSocket's messages were no call, and may yet get an error that is not about one.
    other_messages: usize,
    charged_ids: VecDeque<String>,
    total: Option<Charge>,
}

struct OpenCall {
    meter: Meter,
    stream_id: String,
    /// The call only warms the connection up.
    is_warm_up: bool,
    /// What a WebSocket's messages have said of it so far.
    so_far: Option<Report>,
}

/// How an exchange ended.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ending {
    NeverSent,
    Complete,
    UpstreamFailed,
    /// The space hung up, or lost its permit.
    Cut,
}

impl ExchangeUsage {
    pub(crate) fn of_request(meter: Meter) -> Self {
        let call = OpenCall { meter, stream_id: String::new(), is_warm_up: false, so_far: None };
        Self { open: vec![call], ..Self::default() }
    }

    pub(crate) fn note_reply_head(&mut self, status: StatusCode, headers: &HeaderMap) {
        self.status = Some(status);
        self.reader = ReplyReader::new(headers);
    }

    /// Reads more of the reply, or of a WebSocket's message. True once a call's usage has come.
    pub(crate) fn push(&mut self, bytes: &[u8]) -> bool {
        self.reader.push(bytes);
        self.reader.has_usage()
    }

    pub(crate) fn open_calls(&self) -> usize {
        self.open.len()
    }

    pub(crate) fn add_socket_call(&mut self, meter: Meter, stream_id: String, is_warm_up: bool) {
        self.last_call = Some(meter.another());
        self.open.push(OpenCall { meter, stream_id, is_warm_up, so_far: None });
    }

    pub(crate) fn note_other_message(&mut self) {
        self.other_messages += 1;
    }

    /// Takes in a WebSocket's whole message, and charges the call that it ends.
    pub(crate) fn end_message(&mut self) {
        let mut message = std::mem::take(&mut self.reader).finish();
        if self.charged_ids.contains(&message.response_id) {
            return;
        }
        let is_error = message.kind == "error";
        if is_error && self.other_messages > 0 {
            self.other_messages -= 1;
            return;
        }
        let Some(index) = self.call_of(&message, is_error) else { return };
        let is_last = message.counts.has_input()
            || is_error
            || matches!(&*message.kind, "response.completed" | "response.incomplete" | "response.failed");
        let earlier = self.open[index].so_far.take();
        // An error is the answer to a call only if nothing else has come for it.
        let was_turned_down = is_error && earlier.is_none();
        if let Some(earlier) = earlier {
            message.continue_from(earlier);
        }
        if !is_last || is_error && !was_turned_down {
            self.open[index].so_far = Some(message);
            return;
        }
        let call = self.open.remove(index);
        let is_free = was_turned_down || call.is_warm_up && !message.counts.has_input() && message.output_bytes == 0;
        let end = if message.kind == "response.completed" { ReplyEnd::Complete } else { ReplyEnd::Stopped };
        self.add_to_total(if is_free { call.meter.charge_nothing() } else { call.meter.charge(Some(&message), end) });
        if !message.response_id.is_empty() {
            self.charged_ids.truncate(MOST_IDS_KEPT - 1);
            self.charged_ids.push_front(message.response_id);
        }
    }

    fn call_of(&mut self, message: &Report, is_error: bool) -> Option<usize> {
        let id_of = |call: &OpenCall| call.so_far.as_ref().map_or(String::new(), |so_far| so_far.response_id.clone());
        let on_stream = || self.open.iter().enumerate().filter(|(_, call)| call.stream_id == message.stream_id);
        let found = if message.response_id.is_empty() {
            // An error does not say which waiting call it is for, so it frees the smallest.
            let waiting = on_stream().filter(|(_, call)| is_error && call.so_far.is_none());
            waiting.min_by_key(|(_, call)| call.meter.call.request_bytes).or_else(|| on_stream().next())
        } else {
            let by_id = self.open.iter().enumerate().find(|(_, call)| id_of(call) == message.response_id);
            by_id.or_else(|| on_stream().find(|(_, call)| id_of(call).is_empty()))
        };
        if let Some((index, _)) = found {
            return Some(index);
        }
        let is_new_answer = !message.response_id.is_empty() || message.counts.has_input();
        let meter =
            self.last_call.as_ref().filter(|_| is_new_answer && self.open.len() < 2 * Self::MOST_OPEN_CALLS)?.another();
        self.open.push(OpenCall { meter, stream_id: message.stream_id.clone(), is_warm_up: false, so_far: None });
        Some(self.open.len() - 1)
    }

    /// The most calls that a space may have under way in one WebSocket.
    pub(crate) const MOST_OPEN_CALLS: usize = 64;

    /// Charges whatever is still open, and returns the sum of all the exchange's calls.
    pub(crate) fn finish(mut self, ending: Ending) -> Option<Charge> {
        if ending == Ending::NeverSent {
            return None;
        }
        let is_socket = self.last_call.is_some();
        let mut rest = Some(std::mem::take(&mut self.reader).finish());
        for OpenCall { meter, so_far, is_warm_up, .. } in std::mem::take(&mut self.open) {
            let mut report = rest.take().unwrap_or_default();
            let has_begun = self.status.is_some() || so_far.is_some() || report.bytes > 0;
            let is_free = self.status.is_some_and(|status| !status.is_success())
                || is_warm_up && so_far.as_ref().is_none_or(|so_far| so_far.output_bytes == 0);
            if let Some(earlier) = so_far {
                report.continue_from(earlier);
            }
            let end = match ending {
                _ if is_socket => ReplyEnd::Stopped,
                Ending::Complete => ReplyEnd::Complete,
                Ending::Cut if !meter.call.is_streamed => ReplyEnd::Abandoned,
                _ => ReplyEnd::Stopped,
            };
            let charge = if is_free { meter.charge_nothing() } else { meter.charge(has_begun.then_some(&report), end) };
            self.add_to_total(charge);
        }
        self.total
    }

    fn add_to_total(&mut self, charge: Charge) {
        match &mut self.total {
            Some(total) => total.add(charge),
            None => self.total = Some(charge),
        }
    }
}
