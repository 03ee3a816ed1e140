// History says what happened and who did it, each figure is the same on every page, and no page is a dead end.
const { execFile } = require("node:child_process");
const { promisify } = require("node:util");
const { STRIPE, api, assert, scenario, shellIn, withWeb } = require("./harness.cjs");

const THINK = `curl -sS -H "x-api-key: $ANTHROPIC_API_KEY" --json '{"model": "m", "max_tokens": 100}' $ANTHROPIC_BASE_URL/v1/messages`;

/** Loads the page again until it has this text, because usage and history are stored a moment later. */
async function comesToSee(person, path, text) {
  for (let tries = 0; tries < 40; tries++) {
    await person.open(path);
    if (await person.page.getByText(text).count()) return;
    await person.page.waitForTimeout(250);
  }
  assert.fail(`${path} never shows ${text}`);
}

async function withAi(signIn, team) {
  const found = await withWeb(signIn, team);
  await api("PUT", `/teams/${team}/ai-profiles/main`, { default: true });
  await api("PUT", `/teams/${team}/ai-profiles/main/keys/anthropic`, { key: "sk-ant-of-this-team-3333" });
  return found;
}

scenario("a space's page has its upgrade, its old credentials and a pause, and its Connect line works", async (signIn) => {
  const { owner, path, token } = await withWeb(signIn, "story");
  const stale = await shellIn("story");
  await owner.open("/teams/story/spaces/story");
  await api("PUT", path, { variables: { A: "connected" }, auto_upgrade: true });
  await owner.sees("Environment upgraded");
  await api("POST", "/spaces/story/rotate", {});
  assert.match(await stale(STRIPE), /407/);
  await owner.sees("identity required");

  const operator = await signIn();
  await operator.open("/teams/story/spaces/story");
  const { PATH, MOATGATE_FOLDER } = process.env;
  for (const [person, env] of [[operator, { PATH }], [owner, { PATH: `${MOATGATE_FOLDER}:${PATH}`, MOATGATE_TOKEN: token }]]) {
    const line = await person.page.getByText('eval "').innerText();
    assert.equal((await promisify(execFile)("sh", ["-c", `${line}; echo $A`], { env, cwd: "/" })).stdout, "connected\n");
  }
  await api("POST", "/spaces/story/pause", {});
  await owner.sees("operator paused this space");
  await owner.audit();
});

scenario("a request names its approver, and one whose client gave up names its rule", async (signIn) => {
  const { owner, path } = await withWeb(signIn, "approver");
  await api("PUT", path, { access: { stripe: { default: "none", ask: ["* /v1/whose"] } }, auto_upgrade: true });
  const shell = await shellIn("approver");
  assert.match(await shell(`${STRIPE} --max-time 1`), /timed out/);
  await comesToSee(owner, "/teams/approver/activity?reason=approval+pending", "GET api.stripe.com/v1/whose");
  await owner.press("GET api.stripe.com/v1/whose");
  await owner.sees("Under * /v1/whose, GET /v1/whose needs a person's approval");
  await owner.press("See the approval");
  await owner.sees("A client stopped waiting for this just now");
  await owner.press("Allow once");
  await owner.sees("Allowed once:");
  assert.match(await shell(STRIPE), /1111/);
  await comesToSee(owner, "/teams/approver/activity?decision=injected", "GET api.stripe.com/v1/whose");
  await owner.press("GET api.stripe.com/v1/whose");
  await owner.sees("decided by approver-owner");
});

scenario("the filters take the times and words that the page shows", async (signIn) => {
  const { owner } = await withWeb(signIn, "filters");
  await comesToSee(owner, "/teams/filters/activity", "Space created");
  const row = owner.row("Space created").locator("time");
  const [shown, exact] = [await row.innerText(), await row.getAttribute("datetime")];
  for (const time of [shown, exact.slice(0, 10), exact.slice(0, 16).replace("T", " ")]) {
    await owner.open(`/teams/filters/activity?${new URLSearchParams({ since: time, until: time, event: "Space created" })}`);
    assert.equal(await owner.page.locator("tbody tr").count(), 1, time);
  }
});

scenario("a renamed environment keeps its hosts and usage, and a new one of its old name has none", async (signIn) => {
  const { owner, path } = await withAi(signIn, "renamed");
  const shell = await shellIn("renamed");
  await shell(THINK);
  await api("PATCH", path, { name: "site" });
  await api("POST", "/teams/renamed/environments", { name: "web" });
  await shell(THINK);
  await comesToSee(owner, "/teams/renamed/environments/site/hosts", "2 requests");
  await owner.open(`${path}/hosts`);
  await owner.sees("No hosts in the last 7 days");

  await api("POST", "/teams/renamed/spaces", { name: "newcomer", environment: "web" });
  await (await shellIn("newcomer"))(THINK);
  await comesToSee(owner, `${path}/hosts`, "1 request");
  await owner.open(await owner.page.getByRole("link", { name: "api.anthropic.com" }).getAttribute("href"));
  assert.equal(await owner.page.locator("tbody tr").count(), 1);
  await comesToSee(owner, "/teams/renamed/usage", "newcomer");
  const { rows } = await api("GET", "/teams/renamed/usage?by=environment");
  assert.deepEqual(rows.map(({ key, requests }) => [key, requests]), [["site", 2], ["web", 1]]);
  const { lines } = await api("GET", "/teams/renamed/history?environment=site&decision=injected");
  assert.deepEqual(lines.map(({ environment }) => environment), ["site", "web"]);
});

scenario("a fork's page has its own spending, and a spent budget needs a person", async (signIn) => {
  const { owner, path } = await withAi(signIn, "parent");
  await api("POST", "/teams/parent/spaces", { name: "child", fork_of: "parent" });
  const [parent, child] = [await shellIn("parent"), await shellIn("child")];
  for (const shell of [parent, child, child]) await shell(THINK);
  await comesToSee(owner, "/teams/parent/spaces/child", "2 calls");
  await owner.sees("fork of parent");
  await comesToSee(owner, "/teams/parent/spaces/parent", "1 call,");

  await api("PUT", path, { budget: { usd: 2, per: "total" }, auto_upgrade: true });
  assert.match(await child(THINK), /budget/);
  await comesToSee(owner, "/teams/parent", "The AI budget of child is spent");
  await owner.press("Usage", owner.page.locator("nav").first());
  await owner.audit();
  await owner.press("Open the space child");
  await owner.sees("Its budget, which a space and its forks share");
});

scenario("a pasted line of a .env file is not taken for a key, and the sole owner cannot be removed", async (signIn) => {
  const { owner } = await withWeb(signIn, "a-team-whose-name-is-as-long-as-they-get");
  await owner.audit();
  await owner.press("Integrations", owner.page.locator("nav").first());
  await owner.press("Replace", owner.row("stripe"));
  await owner.fill({ Key: 'STRIPE_API_KEY="sk_test_pasted_2222"' });
  await owner.press("Replace");
  assert.match(await owner.errorOf("Key"), /the key alone/);
  await owner.open("/teams/a-team-whose-name-is-as-long-as-they-get/members");
  await owner.sees("The only owner");
  await owner.audit();
});
