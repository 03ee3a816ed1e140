// Running a team: its first steps, spaces, keys, people, activity and approvals.
const { STRIPE, api, assert, newTeam, scenario, shellIn } = require("./harness.cjs");

scenario("a new team gets from nothing to a first request, and then manages its key and space", async (signIn) => {
  const operator = await signIn();
  await operator.open("/teams");
  await operator.press("New team");
  await operator.fill({ Name: "first" });
  await operator.press("Create team");
  await operator.sees("Get to a first request");
  await operator.press("Integrations", operator.page.locator("main"));
  await operator.press("Connect", operator.row("stripe"));
  await operator.audit();
  await operator.fill({ Key: " sk_test_the_first_key_1111 " });
  await operator.press("Connect");
  await operator.sees("••••1111");
  await operator.press("Overview");
  await operator.press("New space");
  await operator.fill({ Name: "uno" });
  await operator.press("Create space");
  await operator.sees("Created the space uno on base v1");
  await operator.press("Connect a container or VM…");
  await operator.press("Show the command");
  await operator.sees((await api("GET", "/spaces/uno/manifest")).variables.HTTPS_PROXY);
  await operator.open("/teams/first");
  let shell = await shellIn("uno");
  assert.match(await shell(STRIPE), /1111/);
  await operator.sees("Needs you");

  await operator.press("Integrations");
  await operator.press("Replace", operator.row("stripe"));
  await operator.sees("1 space (uno)");
  await operator.fill({ Key: "sk_test_the_second_key_2222" });
  await operator.press("Replace");
  await operator.sees("••••2222");
  assert.match(await shell(STRIPE), /2222/);

  const act = async (button, confirmation, said, fields = {}) => {
    await operator.open("/teams/first/spaces/uno");
    await operator.press(button);
    await operator.fill(fields);
    if (confirmation) await operator.press(confirmation);
    await operator.sees(said);
  };
  await act("Pause", "Pause", "Paused uno");
  assert.match(await shell(STRIPE), /is paused/);
  await act("Resume", null, "Resumed uno");
  await act("Check", null, "Nothing is sent");
  for (const [request, verdict] of [["api.stripe.com/v1/charges", "allowed"], ["GET http://localhost/", "refused"]]) {
    await operator.fill({ Request: request });
    await operator.press("Check");
    await operator.sees(`It would be ${verdict}`);
  }
  await act("Rotate", "Rotate credentials", "has new credentials");
  assert.match(await shell(STRIPE), /407/);
  await act("Fork", "Fork", "Created two as a fork of uno", { "Name of the fork": "two" });
  await api("POST", "/teams/first/environments", { name: "keyed" });
  await api("PUT", "/teams/first/environments/keyed", { space_key: { enabled: true } });
  await act("Move", "Move", "Moved uno to keyed v2", { Environment: { label: "keyed (now v2)" } });
  const key = (await api("GET", "/spaces/uno/manifest")).variables.MOATBOX_SPACE_KEY;
  await operator.press("API keys");
  await operator.press("Revoke");
  await operator.press("Revoke key");
  await operator.sees("No space has a key");
  assert.equal((await api("GET", "/spaces/uno", undefined, key)).status, 401);
  await act("Delete", "Delete space", "Deleted the space uno");

  shell = await shellIn("two");
  const placeholder = (await api("GET", "/spaces/two/manifest")).variables.STRIPE_API_KEY;
  assert.match(await shell(STRIPE), /2222/);
  await operator.press("Integrations");
  await operator.press("Remove", operator.row("stripe"));
  await operator.press("Remove key");
  await operator.sees("Removed the key for stripe");
  assert.equal(JSON.parse(await shell(STRIPE)), placeholder.slice(-4));
});

scenario("AI keys and a custom API reach a space, and its calls show under Usage against the budget", async (signIn) => {
  await newTeam("models");
  await api("POST", "/teams/models/spaces", { name: "thinker" });
  const operator = await signIn();
  await operator.open("/teams/models/ai");
  await operator.press("New profile");
  await operator.fill({ Name: "main" });
  await operator.press("Create profile");
  await operator.press("Connect", operator.row("anthropic"));
  await operator.fill({ Key: "sk-ant-of-this-team-3333" });
  await operator.press("Connect");
  await operator.sees("It reaches 1 space (thinker)");
  await operator.press("Add custom API");
  await operator.fill({ Name: "search", "Base URL": "search.example.test", Key: "the-search-key-4444" });
  await operator.press("Save");
  assert.match(await operator.errorOf("Base URL"), /https/);
  await operator.fill({ "Base URL": "https://search.example.test/v1" });
  await operator.press("Save");
  await operator.sees("••••4444");
  await operator.press("Settings");
  await operator.press("Change", operator.row("Team budget"));
  await operator.fill({ "US dollars": "100", Tokens: "228" });
  await operator.press("Save");
  await operator.sees("$100.00 or 228 tokens per month");

  const shell = await shellIn("thinker");
  assert.match(await shell('curl -sS -H "Authorization: Bearer $SEARCH_API_KEY" $SEARCH_BASE_URL/whose'), /4444/);
  await operator.press("Overview");
  await shell(`curl -H "x-api-key: $ANTHROPIC_API_KEY" --json '{"model": "m", "max_tokens": 100}' $ANTHROPIC_BASE_URL/v1/messages`);
  await operator.sees("The team's AI budget is running out");
  await operator.sees("$1.00");
  await operator.press("Usage");
  await operator.sees("83% of $100.00 or 228 tokens");
  await operator.press("thinker");
  assert.match(operator.page.url(), /space=thinker/);
  await operator.audit();
});

scenario("an owner adds, promotes and removes a member, whose sign-in follows", async (signIn) => {
  const owner = await signIn(await newTeam("people"));
  await owner.press("Members");
  await owner.press("Add member");
  await owner.fill({ Name: "reader" });
  await owner.press("Add member");
  const token = await owner.scope.locator("pre").textContent();
  await owner.page.keyboard.press("Escape");
  await owner.sees("2 members");
  const reader = await signIn(token);
  await reader.press("Spaces");
  await reader.sees("Ask an admin");
  await owner.press("Settings");
  await owner.press("Change", owner.row("Self-service"));
  await owner.scope.getByRole("checkbox").check();
  await owner.press("Save");
  await owner.sees("Self-service is on");
  await reader.page.reload();
  await reader.press("New space");
  await reader.fill({ Name: "readers-own" });
  await reader.press("Create space");
  await reader.sees("Rotate");

  await owner.press("Members");
  await owner.press("Change", owner.row("reader"));
  await owner.scope.getByLabel("Role").selectOption("admin");
  await owner.press("Save");
  await owner.sees("Saved reader as admin");
  assert.equal((await api("POST", "/teams/people/environments", { name: "web" }, token)).status, 201);
  await owner.press("Remove", owner.row("reader"));
  await owner.sees("1 space (readers-own)");
  await owner.press("Remove member");
  await owner.sees("Removed reader");
  assert.equal((await api("GET", "/spaces/readers-own")).paused, true);
  await reader.sees("paste your token");
});

scenario("activity and approvals are live, and a refusal leads to the setting that allows it", async (signIn) => {
  const owner = await signIn(await newTeam("lively"));
  await api("PUT", "/teams/lively/integrations/stripe", { key: "sk_test_of_this_team_5555" });
  await api("POST", "/teams/lively/spaces", { name: "busy" });
  const access = { stripe: { default: "none", ask: ["* /v1/whose"] } };
  await api("PUT", "/teams/lively/environments/base", { network: { allow: [] }, access });
  await api("POST", "/teams/lively/environments/base/upgrade", {});
  const shell = await shellIn("busy");
  await owner.press("Activity");
  await owner.fill({ Outcome: { label: "Refused" } });
  await owner.press("Filter");
  await owner.sees("Nothing matches");
  await shell("curl http://new.example.test/page");
  await owner.press("GET new.example.test/page");
  await owner.page.goBack();
  assert.match(owner.page.url(), /decision=refused/);
  await owner.page.goForward();
  await owner.press("Allow this host");
  await owner.press("Save as v3");
  await owner.sees("Saved v3, which allows");
  assert.doesNotMatch(await shell("curl -sS http://new.example.test/page"), /allowlist/);

  await owner.press("Approvals");
  for (const [button, said, answer] of [["Deny", "Denied:", /was denied/], ["Allow once", "Allowed once:", /5555/], ["Allow for", "Allowed for 1h", /5555/]]) {
    const held = shell(`${STRIPE} -d '<img src=x>${button}'`);
    await owner.sees(`<img src=x>${button}`);
    if (button === "Deny") await owner.audit();
    await owner.press(button);
    await owner.sees(said);
    assert.match(await held, answer);
  }
  assert.match(await shell(STRIPE), /5555/);
  await owner.press("Allowed");
  await owner.press("Withdraw");
  await owner.press("Withdraw");
  await owner.sees("must ask again");
  assert.match(await shell(`${STRIPE} --max-time 1`), /timed out/);
});

scenario("a space is made by keyboard alone", async (signIn) => {
  const { page } = await signIn(await newTeam("keys"));
  const go = async (name) => {
    for (let presses = 0; (await page.locator(":focus").allInnerTexts())[0] !== name; presses++) {
      assert.ok(presses < 40, `Tab never reaches ${name}`);
      await page.keyboard.press("Tab");
    }
    await page.keyboard.press("Enter");
  };
  await go("Spaces");
  await page.getByText("No spaces yet").waitFor();
  await go("New space");
  await page.locator("dialog[open]").waitFor();
  await page.keyboard.press("Escape");
  await page.keyboard.press("Enter");
  await page.locator("dialog[open]").waitFor();
  await page.keyboard.type("typed\n");
  await page.getByText("Created the space typed").waitFor();
  assert.equal((await api("GET", "/spaces/typed")).team, "keys");
});
