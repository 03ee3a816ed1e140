// What a page says that a change will do is what the change does.
const { STRIPE, api, assert, scenario, shellIn, withWeb } = require("./harness.cjs");

const allowed = async (path) => (await api("GET", path)).settings.network.allow;

async function visit(owner, path, space, url) {
  const answer = await (await shellIn(space))(`curl -sS ${url}`);
  while (!(await api("GET", `${path}/hosts`)).hosts.some(({ host }) => url.includes(host))) await owner.page.waitForTimeout(200);
  return answer;
}

scenario("lifting the allowlist is marked as widening, and removing a host is not", async (signIn) => {
  const { owner, path } = await withWeb(signIn, "widens");
  await api("PUT", path, { network: { allow: ["a.example.test", "b.example.test"] }, setup_script: "if x\nthen y\n" });
  await owner.page.reload();
  await owner.fill({ "Allowed hosts": "a.example.test", Script: "if x\n  then y\n" });
  await owner.review();
  await owner.sees("− b.example.test");
  const review = await owner.page.locator("#review").innerText();
  assert.match(review, /− "then y"\s+\+ "  then y"/);
  assert.doesNotMatch(review, /widens/);
  await owner.fill({ "Allow only listed hosts": false });
  await owner.save(3, "listed hosts only → the whole internet", "widens access");
});

scenario("an upgrade shows what it does to the spaces on each version, and is refused once that is out of date", async (signIn) => {
  const { owner, path } = await withWeb(signIn, "mixed");
  await api("PUT", path, { safe_for_third_parties: true });
  await owner.page.reload();
  await owner.sees("None, because this environment is safe for third parties");
  await api("POST", "/teams/mixed/spaces", { name: "outsider", environment: "web" });
  await api("POST", `${path}/restore`, { version: 1 });
  await owner.page.reload();
  await owner.press("Apply to running spaces");
  const partOf = (title) => owner.scope.locator("section").filter({ hasText: title }).innerText();
  assert.match(await partOf("For 1 space on v1"), /No changes/);
  assert.match(await partOf("For 1 space on v2"), /Safe for third parties[^]*widens access/);

  await api("PUT", path, { variables: { LATE: "1" } });
  await owner.press("Upgrade all");
  await owner.sees("Someone else changed this first");
  assert.equal((await api("GET", "/spaces/outsider")).version, 2);
  await owner.sees("LATE");
  await owner.press("Upgrade all");
  await owner.sees("to v4");
  assert.match(await (await shellIn("outsider"))(STRIPE), /1111/);
});

scenario("a restore hides what a later version hid, says so, and takes no short value for a secret", async (signIn) => {
  const { owner, path } = await withWeb(signIn, "restores");
  const token = "in-the-open-by-mistake";
  await api("PUT", path, { variables: { DEBUG: "true", OLD: token } });
  const variables = { USE_SSL: { value: "true", hidden: true }, NEW: { value: token, hidden: true } };
  assert.doesNotMatch(JSON.stringify(await api("POST", `${path}/preview`, { variables })), /in-the-open/);
  await api("PUT", path, { variables });
  await owner.open(`${path}/versions/2`);
  await owner.press("Restore v2");
  const lineOf = (name) => owner.scope.locator("li").filter({ hasText: name }).innerText();
  assert.match(await lineOf("DEBUG"), /\+ "true"/);
  assert.match(await lineOf("OLD"), /\+ \(hidden/);
  await owner.press("Save as v4");
  await owner.sees("as v4");
  const { DEBUG, OLD } = (await api("GET", path)).settings.variables;
  assert.deepEqual([DEBUG, OLD.hidden], ["true", true]);
});

scenario("allowing a host opens only the refused port, once, and offers to upgrade a space that is behind", async (signIn) => {
  const { owner, path } = await withWeb(signIn, "ports");
  await api("PUT", path, { network: { allow: [] } });
  await api("POST", `${path}/upgrade`, {});
  assert.match(await visit(owner, path, "ports", "http://a.example.test:8080/"), /not on the allowlist/);
  await owner.press("Hosts");
  await owner.doubleClick(owner.row("port 8080").getByRole("button", { name: "Allow" }), 20);
  await owner.sees("allows");
  assert.deepEqual([(await api("GET", path)).version, await allowed(path)], [3, ["a.example.test:8080"]]);

  assert.match(await visit(owner, path, "ports", "http://b.example.test/page"), /not on the allowlist/);
  await owner.press("Activity");
  await owner.press("GET b.example.test/page");
  await owner.press("Allow this host");
  await owner.sees("ports is behind, so an upgrade also brings it this");
  assert.equal(await owner.field("Upgrade ports to it now").isChecked(), false);
  await owner.fill({ "Upgrade ports to it now": true });
  await owner.press("Save as v4");
  await owner.sees("ports runs it now");
  const shell = await shellIn("ports");
  assert.doesNotMatch(await shell("curl -sS http://b.example.test/"), /allowlist/);
  assert.match(await shell("curl -sS http://b.example.test:8080/"), /not on the allowlist/);
});

scenario("allowing only the hosts that were reached enforces the list", async (signIn) => {
  const { owner, path } = await withWeb(signIn, "enforces");
  await api("PUT", path, { network: { enforce: false }, auto_upgrade: true });
  await visit(owner, path, "enforces", "https://api.stripe.com/");
  await owner.open(`${path}/hosts`);
  await owner.press("Allow only these…");
  await owner.sees("other hosts are only logged → the list is enforced");
  await owner.press("Save as v3");
  await owner.sees("Saved v3");
  assert.match(await (await shellIn("enforces"))("curl -sS http://b.example.test/"), /not on the allowlist/);
});

scenario("Allow and Move do nothing that their page did not say", async (signIn) => {
  const { owner, path } = await withWeb(signIn, "outdated");
  await api("PUT", path, { network: { allow: [] }, auto_upgrade: true });
  await visit(owner, path, "outdated", "http://a.example.test/");
  await owner.open(`${path}/hosts`);
  await api("PUT", "/spaces/outdated/environment", { environment: "web", version: 1 });
  await owner.press("Allow", owner.row("a.example.test"));
  await owner.sees("For 1 space on v1");
  assert.match(owner.problems.splice(0).join(), /^[^,]* status of 422 [^,]*$/);
  assert.equal((await api("GET", path)).version, 2);

  await owner.open("/teams/outdated/environments/base/spaces");
  await owner.press("Move a space here…");
  await owner.fill({ Space: "outdated" });
  await api("PUT", "/teams/outdated/environments/base", { variables: { LATE: "1" } });
  await owner.press("Move");
  await owner.sees("Someone else changed this first");
  assert.equal((await api("GET", "/spaces/outdated")).environment, "web");
});

scenario("moving a space here says why none can be moved", async (signIn) => {
  const { owner, path } = await withWeb(signIn, "nobody");
  await owner.open(`${path}/spaces`);
  await owner.press("Move a space here…");
  await owner.sees("No space can be moved here");
});
