// A form saves what is on screen, with two people at work and double clicks, and a live page says when it is not live.
const { STRIPE, api, assert, scenario, shellIn, withWeb } = require("./harness.cjs");

for (const [team, javaScriptEnabled] of [["abandons", true], ["unticks", false]]) {
  scenario(`a secret that was typed and taken back is not saved, ${javaScriptEnabled ? "with" : "without"} scripts`, async (signIn) => {
    const { owner, path, manifest } = await withWeb(signIn, team, { javaScriptEnabled });
    await api("PUT", path, { variables: { DB: { value: "the-working-value", hidden: true } }, auto_upgrade: true });
    await owner.page.reload();
    await owner.press("Replace");
    await owner.fill({ Value: "an-abandoned-value", "US dollars": "lots" });
    await owner.review();
    await owner.fill(javaScriptEnabled ? { Value: "" } : { "Use what you entered before": false });
    await owner.fill({ "US dollars": "5" });
    await owner.save(3);
    assert.equal((await manifest()).variables.DB, "the-working-value");
    // Without scripts, the refused form is itself a page, whose status the browser logs.
    if (!javaScriptEnabled) assert.match(owner.problems.splice(0).join(), /^[^,]* status of 422 [^,]*$/);
  });
}

scenario("a key that was typed and taken back is not saved", async (signIn) => {
  const { owner } = await withWeb(signIn, "keeps");
  const [url, path] = ["https://search.example.test/v1", "/teams/keeps/ai-profiles/main"];
  await api("PUT", path, { default: true });
  await api("PUT", `${path}/custom-apis/search`, { base_url: url, key: "the-working-key-4444" });
  await owner.open("/teams/keeps/ai/main/custom-apis/search");
  await owner.fill({ "Base URL": "no address", Key: "an-abandoned-key-5555" });
  await owner.press("Save");
  await owner.errorOf("Base URL");
  await owner.fill({ "Base URL": url, Key: "" });
  await owner.press("Save");
  await owner.sees("••••4444");
});

scenario("an emptied paste blocks nothing, and removing a row keeps the keyboard's place", async (signIn) => {
  const { owner } = await withWeb(signIn, "pastes");
  await owner.press("Paste .env");
  await owner.fill({ "Lines of a .env file": "no equals sign" });
  await owner.press("Add these variables");
  await owner.errorOf("Lines of a .env file");
  await owner.fill({ "Lines of a .env file": "", Script: "true" });
  await owner.press("Add variable");
  await owner.press("Remove");
  assert.equal(await owner.page.locator(":focus").innerText(), "Add variable");
  await owner.save(2);
});

scenario("two people's hosts and rules are both kept, and their budgets clash", async (signIn) => {
  const { owner, path } = await withWeb(signIn, "clashes");
  const settings = (hosts, rules, budget) => ({ network: { allow: hosts }, access: { stripe: { default: "none", allow: rules } }, budget });
  await api("PUT", path, settings(["a.test", "gone.test"], ["GET /a"], { usd: 1, per: "month" }));
  await owner.page.reload();
  await owner.press("Add rule");
  await owner.fill({ Rule: "GET /mine", "Allowed hosts": "a.test\ngone.test\nmine.test", "US dollars": "300" });
  await api("PUT", path, settings(["a.test", "theirs.test"], ["GET /a", "GET /theirs"], { usd: 10, per: "day" }));
  await owner.review();
  assert.match(await owner.errorOf("US dollars"), /operator changed this too/i);
  await owner.save(4);
  const { network, access, budget } = (await api("GET", path)).settings;
  assert.deepEqual(network.allow, ["a.test", "mine.test", "theirs.test"]);
  assert.deepEqual(access.stripe.allow, ["GET /a", "GET /mine", "GET /theirs"]);
  assert.deepEqual(budget, { usd: 300, per: "month" });
});

scenario("a colleague's rule is kept under a new default, and their secret or their opposite rule is a clash", async (signIn) => {
  const { owner, path } = await withWeb(signIn, "twice");
  await api("PUT", path, { access: { stripe: "all" }, variables: { PW: { value: "short1", hidden: true } } });
  await owner.page.reload();
  await owner.press("Replace");
  await owner.fill({ Value: "mine-2", "By default": { label: "Allow nothing" } });
  await api("PUT", path, { access: { stripe: { default: "all", deny: ["GET /a"] } }, variables: { PW: { value: "their3", hidden: true } } });
  await owner.review();
  assert.match(await owner.page.locator("#section-variables").innerText(), /changed this too/);
  await owner.save(4);
  const { default: level, deny } = (await api("GET", path)).settings.access.stripe;
  assert.deepEqual([level, deny], ["none", ["GET /a"]]);

  await owner.open(path);
  await owner.press("Add rule");
  await owner.fill({ Rule: "GET /b" });
  await api("PUT", path, { access: { stripe: { default: "none", deny: ["GET /a", "GET /b"] } } });
  await owner.review();
  assert.match(await owner.errorOf("Service or host"), /changed this too/);
});

scenario("Remove leaves a key that a colleague has replaced meanwhile", async (signIn) => {
  const { owner } = await withWeb(signIn, "removes");
  await owner.press("Integrations", owner.page.locator("nav").first());
  await owner.press("Remove", owner.row("stripe"));
  await api("PUT", "/teams/removes/integrations/stripe", { key: "sk_test_of_a_colleague_2222" });
  await owner.press("Remove key");
  await owner.sees("Someone else changed this first");
  assert.match(await (await shellIn("removes"))(STRIPE), /2222/);
});

scenario("a confirmation does not reach a later member or space of the same name", async (signIn) => {
  const { owner, path } = await withWeb(signIn, "reuses");
  await api("POST", "/teams/reuses/members", { name: "kim", role: "member" });
  for (const [page, button, list, gone, later] of [
    ["members/kim/remove", "Remove member", "members", "/teams/reuses/members/kim", { name: "kim", role: "owner" }],
    ["spaces/reuses/rotate", "Rotate credentials", "spaces", "/spaces/reuses", { name: "reuses" }],
  ]) {
    await owner.open(`/teams/reuses/${page}`);
    await api("DELETE", gone);
    await api("POST", `/teams/reuses/${list}`, later);
    await owner.press(button);
    await owner.sees("Someone else changed this first");
    await owner.page.evaluate("document.querySelector('#form').removeAttribute('data-dirty')");
  }
  await owner.open(`${path}/upgrade?space=reuses`);
  await owner.sees("has no space");
});

/** The Approvals page of a team whose space must ask, and a way to make it ask. */
async function withApprovals(signIn, team) {
  const { owner, path } = await withWeb(signIn, team);
  await api("PUT", path, { access: { stripe: { default: "none", ask: ["* /v1/whose"] } }, auto_upgrade: true });
  const shell = await shellIn(team);
  await owner.press("Approvals");
  return { owner, ask: (body) => shell(`${STRIPE} -d ${body}`) };
}

scenario("a double click allows one request, and not the next", async (signIn) => {
  const { owner, ask } = await withApprovals(signIn, "doubles");
  for (const gap of [20, 150, 300]) {
    const first = ask(`first-${gap}`);
    await owner.sees(`first-${gap}`);
    const second = ask(`second-${gap}`);
    await owner.sees(`second-${gap}`);
    await owner.doubleClick(owner.page.getByRole("button", { name: "Allow once" }).first(), gap);
    assert.match(await first, /1111/);
    await owner.page.getByText(`first-${gap}`).waitFor({ state: "detached" });
    await owner.press("Deny");
    assert.match(await second, /was denied/);
    await owner.sees("Nothing is waiting");
  }
});

scenario("a live page goes on under a focused link, and says when it stops", async (signIn) => {
  const { owner, ask } = await withApprovals(signIn, "stalls");
  const { page } = owner;
  await page.locator("#approvals a").focus();
  const held = ask("under-focus");
  await owner.sees("under-focus");

  await page.getByText("under-focus").selectText();
  await owner.sees("Not live: Updates wait while text is selected");
  await owner.audit();
  await page.evaluate("getSelection().empty()");
  await page.getByText("Not live").waitFor({ state: "detached" });

  await page.context().setOffline(true);
  await owner.sees("Not live: The gateway cannot be reached");
  await owner.press("Allow once");
  await owner.sees("so nothing was done");
  await page.context().setOffline(false);
  await page.getByText("Not live").waitFor({ state: "detached" });
  for (const problem of owner.problems.splice(0)) assert.match(problem, /ERR_INTERNET_DISCONNECTED/);
  await owner.press("Deny");
  assert.match(await held, /was denied/);
});
