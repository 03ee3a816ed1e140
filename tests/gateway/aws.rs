//! Signing again for AWS.

use std::time::SystemTime;

use http::Response;
use serde_json::json;

use crate::lab::{
    aws::{BUCKET, sha256, signed, verify},
    *,
};

const HASH: &str = "x-amz-content-sha256";
const FORM: &str = "application/x-www-form-urlencoded";

async fn start() -> (Lab, Space) {
    let lab = Lab::start_with(Lab::connect_aws).await;
    let dev = lab.space("dev").await;
    (lab, dev)
}

#[tokio::test]
async fn paths_and_queries_arrive_unchanged_under_a_valid_signature() {
    let (lab, dev) = start().await;
    assert_eq!([&dev["AWS_REGION"], &dev["AWS_DEFAULT_REGION"]], ["eu-west-1"; 2]);
    for target in
        ["/a%20b", "/a%2Bb", "/a%3Ab", "/a%252Fb", "/a//b/../c", "/?list-type=2&prefix=a%20b%2F", "/k?uploads"]
    {
        dev.call(signed(&dev, "s3", get(&format!("{BUCKET}{target}")).with(HASH, &sha256(b"")))).await.ok();
        assert_eq!(lab.upstream.last().target, target);
        verify(&lab, &lab.upstream.last());
    }
    let invoke = post("https://bedrock-runtime.eu-west-1.amazonaws.com/model/m-v1%3A0/invoke", "{}");
    dev.call(signed(
        &dev,
        "bedrock",
        invoke.with("content-type", "application/json").with("x-amz-security-token", "mine"),
    ))
    .await
    .ok();
    verify(&lab, &lab.upstream.last());
    assert_ne!(lab.upstream.last().header("x-amz-date"), "20260101T000000Z");
}

#[tokio::test]
async fn curl_signs_with_the_placeholders() {
    let (lab, dev) = start().await;
    let script = "curl -fsS --aws-sigv4 aws:amz:eu-west-1:sts -u $AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY \
                  -d Action=GetCallerIdentity https://sts.eu-west-1.amazonaws.com/";
    dev.sh(script).await.success();
    verify(&lab, &lab.upstream.last());
}

#[tokio::test]
async fn s3_uploads_stream_past_the_limit_that_holds_for_other_services() {
    let (mut lab, dev) = start().await;
    lab.change("limits/buffered_body", json!("1KiB")).await;
    let mut inbox = lab.upstream.inbox("/key");
    for hash in [&*sha256(b"any"), "UNSIGNED-PAYLOAD", "STREAMING-UNSIGNED-PAYLOAD-TRAILER"] {
        let (feed, body) = streamed();
        let upstream = async {
            feed.send(vec![7; 2000]).await;
            let mut pending = inbox.next().await;
            assert_eq!(next_chunk(pending.request.body_mut()).await.unwrap().unwrap()[0], 7);
            drop(feed);
            pending.answer.send(respond(200, "")).ok().unwrap();
        };
        tokio::join!(
            dev.call(signed(&dev, "s3", request("PUT", &format!("{BUCKET}/key"), body).with(HASH, hash))),
            upstream
        )
        .0
        .ok();
        verify(&lab, &lab.upstream.last());
    }
    let large = signed(&dev, "sqs", post("https://sqs.eu-west-1.amazonaws.com/", vec![0; 1025]));
    assert_has(&dev.call(large).await.refused(413, "limit_exceeded").text(), &["limits.buffered_body"]);
}

#[tokio::test]
async fn each_signed_chunk_and_the_trailer_get_real_signatures() {
    let (lab, dev) = start().await;
    let upload = |body: String| {
        let put = request("PUT", &format!("{BUCKET}/key"), full(body));
        signed(&dev, "s3", put.with(HASH, "STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER"))
    };
    let (large, checksum) = ("a\r\n".repeat(50_000), "x-amz-checksum-crc32c:sOO8/Q==");
    let body = |sign: &mut dyn FnMut(&str, String) -> String| {
        let mut chunk = |data: &str| {
            format!(
                "{:x};chunk-signature={}\r\n",
                data.len(),
                sign("PAYLOAD", format!("{}\n{}", sha256(b""), sha256(data.as_bytes())))
            )
        };
        let chunks = format!("{}{large}\r\n{}end\r\n{}", chunk(&large), chunk("end"), chunk(""));
        let signature = sign("TRAILER", sha256(format!("{checksum}\n").as_bytes()));
        format!("{chunks}{checksum}\r\nx-amz-trailer-signature:{signature}\r\n\r\n")
    };
    dev.call(upload(body(&mut |_, _| "0".repeat(64)))).await.ok();
    let mut chain = verify(&lab, &lab.upstream.last());
    let expected = body(&mut |kind, hashes| {
        chain.last = chain.sign(&format!("AWS4-HMAC-SHA256-{kind}"), &format!("{}\n{hashes}", chain.last));
        chain.last.clone()
    });
    assert!(lab.upstream.last().text() == expected);

    for (bad, cause) in [("5\r\nhello\r\n", "not in S3's format"), ("900000;chunk-signature=0\r\n", "over 8 MiB")] {
        assert_has(&dev.call(upload(bad.to_owned())).await.refused(400, "bad_request").text(), &[cause]);
    }
}

#[tokio::test]
async fn a_presigned_url_works_through_the_gateway_until_it_expires() {
    let (lab, dev) = start().await;
    let url = |date: &str| {
        format!(
            "{BUCKET}/a%20b?versionId=1&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential={}%2F20260101%2Feu-west-1%2Fs3%2Faws4_request\
             &X-Amz-Date={date}&X-Amz-Expires=600&X-Amz-SignedHeaders=host&X-Amz-Signature=0",
            dev["AWS_ACCESS_KEY_ID"]
        )
    };
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace(['-', ':'], "");
    lab.upstream.imitate(|seen| Some(respond(307, "").with("location", &seen.target)));
    let location = dev.call(get(&url(&now))).await.headers["location"].to_str().unwrap().to_owned();
    assert!(lab.upstream.last().target.starts_with("/a%20b?versionId=1&"));
    assert!(!location.contains(&verify(&lab, &lab.upstream.last()).last), "{location}");
    lab.assert_no_key(&location);
    assert_has(&dev.call(get(&url("20200101T000000Z"))).await.refused(403, "not_granted").text(), &["expired"]);
}

#[tokio::test]
async fn what_cannot_be_signed_is_refused_with_its_remedy() {
    let (lab, dev) = start().await;
    let id = &dev["AWS_ACCESS_KEY_ID"];
    let version_4a = format!("AWS4-ECDSA-P256-SHA256 Credential={id}/20260101/s3/aws4_request, Signature=0");
    let events =
        post("https://bedrock-runtime.eu-west-1.amazonaws.com/", "").with(HASH, "STREAMING-AWS4-HMAC-SHA256-EVENTS");
    for (call, remedy) in [
        (get(&format!("{BUCKET}/k?AWSAccessKeyId={id}&Signature=0")), "s3v4"),
        (get(BUCKET).with("authorization", &format!("AWS {id}:0")), "s3v4"),
        (get(BUCKET).with("authorization", &version_4a), "regional endpoint"),
        (signed(&dev, "bedrock", events), "ConverseStream"),
        (signed(&dev, "s3", signed(&dev, "sts", get(BUCKET))), "several signatures"),
    ] {
        assert_has(&dev.call(call).await.refused(400, "bad_request").text(), &[remedy]);
    }
    dev.call(signed(&dev, "s3", get(&format!("{BUCKET}/k?a={}", "!".repeat(30_000)))))
        .await
        .refused(413, "limit_exceeded");
    assert!(lab.upstream.seen().is_empty());
    dev.call(signed(&dev, "sqs", get(&format!("{BUCKET}/k?a={}", "é".repeat(3000))))).await.ok();
}

#[tokio::test]
async fn customers_hosts_and_other_parties_signatures_are_left_alone() {
    let (mut lab, dev) = start().await;
    let theirs = "AWS4-HMAC-SHA256 Credential=AKIAGITHUB/20260101/us-east-1/s3/aws4_request, Signature=1";
    dev.call(get(BUCKET).with("authorization", theirs)).await.ok();
    assert_eq!(lab.upstream.last().credential(), theirs);
    // The second time, the allowlist has it decrypted.
    for network in [json!({}), json!({"allow": ["*.amazonaws.com"]})] {
        lab.change(&format!("{BASE}/network"), network).await;
        dev.call(signed(&dev, "ec2", get("https://ec2-1-2-3-4.compute-1.amazonaws.com/"))).await.ok();
    }
    lab.assert_no_key_sent();
    lab.change(&format!("{BASE}/network"), json!({"allow": [], "own_keys": "refuse"})).await;
    dev.call(signed(&dev, "s3", get(BUCKET))).await.ok();
    dev.call(get(BUCKET).with("authorization", theirs)).await.refused(403, "own_key_refused");
}

#[tokio::test]
async fn an_operation_that_mints_is_refused_in_every_protocol_until_it_is_allowed() {
    let (mut lab, dev) = start().await;
    let sts = |query: &str, body: &'static str| {
        signed(&dev, "sts", post(&format!("https://sts.amazonaws.com/{query}"), body).with("content-type", FORM))
    };
    let other = |service, call| signed(&dev, service, call);
    for call in [
        sts("", "Version=1&Action=AssumeRole"),
        sts("?Action=AssumeRole", "Action=GetCallerIdentity"),
        sts("", "Action=GetCallerIdentity&%41ction=assume%52ole"),
        other(
            "ssm",
            post("https://ssm.eu-west-1.amazonaws.com/", "{}").with("x-amz-target", "AmazonSSM.GetAccessToken"),
        ),
        other("gamelift", post("https://gamelift.eu-west-1.amazonaws.com/service/GameLift/operation/CreateBuild", "")),
        other("iot", post("https://iot.eu-west-1.amazonaws.com//keys-and-certificate/", "")),
    ] {
        dev.call(call).await.refused(403, "mints_credential");
    }
    let relabelled =
        post("https://sts.amazonaws.com/", "Action=AssumeRole").with("content-type", "application/x-amz-json-1.0");
    dev.call(other("sts", relabelled.with("content-type", FORM))).await.refused(400, "bad_request");
    dev.call(sts("", "compressed").with("content-encoding", "gzip")).await.refused(400, "bad_request");
    assert!(lab.upstream.seen().is_empty());
    lab.change("teams/acme/integrations/aws/allow_minting", json!([" STS:assumerole"])).await;
    dev.call(sts("", "Action=AssumeRole")).await.ok();
    dev.call(sts("", "Action=GetSessionToken")).await.refused(403, "mints_credential");
}

#[tokio::test]
async fn objects_stay_exact_and_errors_give_nothing_away() {
    let (lab, dev) = start().await;
    let token = lab.real["session_token"].clone();
    let error = format!("<Token-0>{token}</Token-0><CanonicalRequestBytes>72 65</CanonicalRequestBytes>");
    lab.upstream.imitate(move |seen| {
        Some(if seen.target == "/object" {
            respond(200, "not gzip").with("content-encoding", "gzip")
        } else {
            respond(403, error.clone())
        })
    });
    let call = async |key| dev.call(signed(&dev, "s3", get(&format!("{BUCKET}/{key}")))).await;
    assert_eq!(call("object").await.text(), "not gzip");
    assert_eq!(
        call("other").await.text().replace('*', ""),
        "<Token-0></Token-0><CanonicalRequestBytes></CanonicalRequestBytes>"
    );
}

#[tokio::test]
async fn bedrocks_events_pass_whole_as_they_come() {
    let (lab, dev) = start().await;
    let mut inbox = lab.upstream.inbox("/converse-stream");
    let call =
        signed(&dev, "bedrock", post("https://bedrock-runtime.eu-west-1.amazonaws.com/model/m/converse-stream", "{}"));
    let (feed, body) = streamed();
    let answer = Response::new(body).with("content-type", "application/vnd.amazon.eventstream");
    let (mut response, _) = tokio::join!(dev.send(call), async { inbox.next().await.answer.send(answer) });
    // If its end were held back, it would come as a chunk of its own.
    let event = &b"\0\0\0\x0a{}ABCD"[..];
    feed.send(event).await;
    assert_eq!(next_chunk(response.body_mut()).await.unwrap().unwrap(), event);
}

#[tokio::test]
async fn a_placeholders_signature_inside_a_form_is_refused_with_the_reason() {
    let (lab, dev) = start().await;
    let form = |body: String| post("https://ec2.eu-west-1.amazonaws.com/", body).with("content-type", FORM);
    let id = &dev["AWS_ACCESS_KEY_ID"];
    let old = form(format!("Action=DescribeRegions&AWSAccessKeyId={id}&SignatureVersion=2&Signature=a"));
    assert_has(&dev.call(old).await.refused(400, "bad_request").text(), &["SigV2"]);
    let copy = |url: &str| signed(&dev, "ec2", form(format!("Action=CopySnapshot&PresignedUrl={url}")));
    let presigned = format!("https%3A%2F%2Fa%2F%3FX-Amz-Credential%3D{id}%252F2030");
    assert_has(
        &dev.call(copy(&presigned)).await.refused(400, "bad_request").text(),
        &["presigned with the placeholder"],
    );
    assert!(lab.upstream.seen().is_empty());
    dev.call(copy("")).await.ok();
    dev.call(form("Action=AssumeRoleWithWebIdentity".into())).await.ok();
}
