//! Someone at the dashboard, with a cookie and no browser.

use super::*;

#[derive(Default)]
pub(crate) struct Visitor {
    pub(crate) cookie: String,
}

impl Visitor {
    pub(crate) async fn with(lab: &Lab, token: &str) -> Self {
        Self::of(&Self::default().post(lab, "/sign-in", &[("token", token)]).await)
    }

    pub(crate) fn of(signed_in: &Reply) -> Self {
        Self { cookie: signed_in.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned() }
    }

    pub(crate) async fn open(&self, lab: &Lab, path: &str) -> Reply {
        self.send(lab, "GET", path, &[], String::new()).await
    }

    pub(crate) async fn post(&self, lab: &Lab, path: &str, fields: &[(&str, &str)]) -> Reply {
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        self.send(lab, "POST", path, &[("sec-fetch-site", "same-origin")], body).await
    }

    pub(crate) async fn send(
        &self,
        lab: &Lab,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: String,
    ) -> Reply {
        let request =
            request(method, &format!("http://{}{path}", lab.admin_address()), full(body)).with("cookie", &self.cookie);
        lab.admin(headers.iter().fold(request, |request, (name, value)| request.with(name, value))).await
    }
}
