// Editing an environment, and what then becomes of its spaces' requests.
const { STRIPE, api, assert, scenario, shellIn, withWeb } = require("./harness.cjs");

const SECRET = "a-hidden-value-0123456789";

scenario("every setting is edited with controls, reviewed, saved, and reaches a space on upgrade", async (signIn) => {
  const { owner, path, manifest } = await withWeb(signIn, "edits");
  await owner.press("Add repository");
  await owner.fill({ Repository: "https://github.com/acme/app.git", Branch: "main" });
  await owner.press("Add variable");
  await owner.fill({ Name: "DB", Value: SECRET, Hidden: true });
  await owner.press("Paste .env");
  await owner.fill({ "Lines of a .env file": "\ufeffexport A=1\r\nB='two\r\nlines'\r\n", "Show new values to every member": true });
  await owner.press("Add these variables");
  await owner.press("Add file");
  await owner.fill({ Path: "app/.env", Contents: `${SECRET}\n`, Script: "\necho </textarea>", "US dollars": "$7.50", "Space key": true, exec: true });
  await owner.fill({ "Every connected integration": false, stripe: true, "Allow only listed hosts": true, "Allowed hosts": "a.example.test" });
  await owner.press("Add rules for a service or host");
  await owner.fill({ "Service or host": "Stripe", "By default": { label: "Allow nothing" } });
  await owner.press("Add rule");
  await owner.fill({ Rule: "GET /v1/whose" });
  await owner.audit();
  await owner.save(2, "+ (hidden, ends in 6789)", "+ allow: GET /v1/whose", "+ $7.50 per month", "1 running space", "new spaces");
  assert.equal((await manifest()).variables.DB, undefined);

  await owner.press("Apply to running spaces");
  await owner.audit();
  await owner.press("Upgrade all");
  await owner.sees("Upgraded 1 space (edits) to v2");
  const { variables, secret_files, setup_script, repositories } = await manifest();
  assert.deepEqual([variables.DB, variables.A, variables.B], [SECRET, "1", "two\nlines"]);
  assert.deepEqual([secret_files["app/.env"].contents, setup_script], [`${SECRET}\n`, "\necho </textarea>"]);
  assert.deepEqual(repositories, [{ name: "acme/app", branch: "main" }]);
  const shell = await shellIn("edits");
  assert.match(await shell(STRIPE), /1111/);
  assert.match(await shell(`${STRIPE}/other`), /is not allowed/);

  // A hidden value stays hidden and is kept, and a save that changes one thing changes nothing else.
  await owner.open(path);
  assert.doesNotMatch(await owner.page.content(), /a-hidden/);
  await owner.press("Remove A");
  await owner.fill({ "Apply changes to running spaces": true });
  await owner.save(3, "at once");
  assert.deepEqual((await api("GET", `${path}/diff`)).changes.map(({ section }) => section), ["auto_upgrade", "variables"]);
  assert.deepEqual([(await manifest()).variables.DB, (await manifest()).variables.A], [SECRET, undefined]);

  assert.match(await shell("curl -sS http://b.example.test/"), /not on the allowlist/);
  while (!(await api("GET", `${path}/hosts`)).hosts.some(({ host }) => host === "b.example.test")) await owner.page.waitForTimeout(200);
  await owner.press("Hosts");
  await owner.press("Allow", owner.row("b.example.test"));
  await owner.sees("Saved v4, which allows");
  assert.doesNotMatch(await shell("curl -sS http://b.example.test/"), /allowlist/);

  await owner.press("Versions");
  await owner.press("v3");
  await owner.sees("+ b.example.test");
  await owner.press("Restore v3");
  await owner.press("Save as v5");
  await owner.sees("Saved the settings of v3 as v5");
  assert.match(await shell("curl -sS http://b.example.test/"), /not on the allowlist/);
});

for (const [team, javaScriptEnabled] of [["errors", true], ["plain", false]]) {
  scenario(`errors stand beside their fields and nothing typed is lost, ${javaScriptEnabled ? "with" : "without"} scripts`, async (signIn) => {
    const { owner, path, token, manifest } = await withWeb(signIn, team, { javaScriptEnabled });
    await owner.press("Add variable");
    await owner.fill({ Name: "PATH", Value: SECRET, Hidden: true, "Apply changes to running spaces": true });
    await owner.press("Add repository");
    await owner.fill({ Repository: "no slash", "US dollars": "lots", "Allow only listed hosts": true, "Allowed hosts": "ok.test\nnot/a/host" });
    await owner.review();
    assert.match(await owner.errorOf("Name"), /reserved/);
    assert.match(await owner.errorOf("Repository"), /owner/);
    assert.match(await owner.errorOf("US dollars"), /number/);
    assert.match(await owner.errorOf("Allowed hosts"), /not\/a\/host/);
    assert.doesNotMatch(await owner.page.content(), /a-hidden/);
    if (javaScriptEnabled) await owner.audit();
    await owner.fill({ Name: "DB", Repository: "acme/app", "US dollars": "", "Allowed hosts": "ok.test" });

    await api("PUT", path, { setup_script: "theirs", variables: { THEIRS: "1" } });
    await owner.review();
    await owner.sees("operator saved v2 while you were editing");
    await owner.page.context().clearCookies();
    await owner.press("Save as v3");
    await owner.sees("Your sign-in has ended");
    assert.equal((await api("GET", path)).version, 2);
    await owner.fill({ Token: token });
    await owner.press("Continue");
    await owner.sees("Saved web as v3");
    const { variables, setup_script } = await manifest();
    assert.deepEqual([variables.DB, variables.THEIRS, setup_script], [SECRET, "1", "theirs"]);
    // Without scripts, the refused form is itself a page, whose status the browser logs.
    if (!javaScriptEnabled) assert.match(owner.problems.splice(0).join(), /^[^,]* status of 422 [^,]*$/);
  });
}

scenario("leaving with unsaved changes asks first, and an edit after the review is reviewed again", async (signIn) => {
  const { owner, path } = await withWeb(signIn, "leaves");
  await owner.fill({ Script: "one" });
  const asked = new Promise((resolve) => owner.page.once("dialog", (dialog) => resolve(dialog.dismiss().then(() => dialog.type()))));
  await owner.page.getByRole("link", { name: "Usage" }).click({ noWaitAfter: true });
  assert.equal(await asked, "beforeunload");
  await owner.review();
  await owner.fill({ Script: "two" });
  await owner.press("Save as v2");
  assert.equal((await api("GET", path)).version, 1);
  await owner.save(2, "+ two");
  assert.equal((await api("GET", path)).settings.setup_script, "two");
});

scenario("a colleague's save is kept wherever the person changed nothing", async (signIn) => {
  const { owner, path } = await withWeb(signIn, "merges");
  await api("PUT", path, { variables: { HIDE: "was-in-the-open", GONE: "1", MINE: "1", CR: "a\rb" }, repositories: ["acme/a"], space_key: { enabled: true } });
  await owner.page.reload();
  await owner.press("Remove MINE");
  await owner.fill({ Tokens: "5000" });
  const variables = { HIDE: { value: "was-in-the-open", hidden: true }, MINE: "1", CR: "a\rb", NEW: "1" };
  await api("PUT", path, { variables, space_key: null, access: { stripe: "read" } });
  await owner.save(4);
  const { changes } = await api("GET", `${path}/diff`);
  assert.deepEqual(changes.map(({ section, name, to }) => [section, name, to]), [["budget", null, { tokens: 5000, per: "month" }], ["variables", "MINE", null]]);
});

scenario("an environment is copied from a declared one, made the default, renamed and deleted", async (signIn) => {
  const operator = await signIn();
  await operator.open("/teams/acme/environments/shared");
  await operator.sees("read-only here");
  assert.equal(await operator.page.locator("main input").count(), 0);
  await operator.press("Copy of shared");
  await operator.fill({ Name: "ci" });
  await operator.press("Create environment");
  assert.match(await operator.errorOf("Name"), /already exists/);
  await operator.fill({ Name: "mine" });
  await operator.press("Create environment");
  await operator.sees("Created the environment mine");
  assert.equal((await api("GET", "/teams/acme/environments/mine")).settings.safe_for_third_parties, true);

  const { owner, path } = await withWeb(signIn, "renames");
  await owner.press("Rename");
  await owner.fill({ Name: "site" });
  await owner.press("Rename");
  await owner.sees("Renamed web to site");
  await owner.press("Make default");
  await owner.press("Make default");
  await owner.sees("site is now the default");
  await owner.open(path.replace(/web$/, "base/spaces"));
  await owner.press("Move a space here…");
  await owner.fill({ Space: "renames" });
  await owner.press("Move");
  await owner.sees("Moved renames to base v1");
  await owner.press("Delete");
  await owner.sees("run by 1 space");
  await owner.press("Delete environment");
  await owner.sees("Deleted the environment base");
  const { environments } = await api("GET", "/teams/renames/environments");
  assert.deepEqual(environments.map(({ name, default: isDefault, spaces }) => [name, isDefault, spaces]), [["site", true, []]]);
});
