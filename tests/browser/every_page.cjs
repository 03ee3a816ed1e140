// Each kind of page, as axe-core sees it.
const { STRIPE, api, assert, newTeam, scenario, shellIn } = require("./harness.cjs");

/** Audits one page of each shape that links lead to, and returns the shapes. */
async function auditAll(person, start) {
  const shapeOf = (url) => url.replace(/[?#].*/, "").replace(/(activity|approvals|versions)\/[^/]+/, "$1/ID").replace(/(integrations|keys)\/(?!aws|github)\w+/, "$1/NAME");
  const [queue, shapes] = [[start], new Set()];
  for (const url of queue) {
    if (shapes.has(shapeOf(url)) || !url.startsWith(start)) continue;
    shapes.add(shapeOf(url));
    await person.open(url);
    await person.audit();
    queue.push(...(await person.page.locator("a[href^='/']").evaluateAll((links) => links.map((link) => link.getAttribute("href")))));
  }
  return shapes;
}

scenario("every page of a busy team passes, whatever its space wrote", async (signIn) => {
  await newTeam("full");
  await api("PUT", "/teams/full/integrations/stripe", { key: "sk_test_of_this_team_1111" });
  await api("PUT", "/teams/full/ai-profiles/main", { default: true });
  await api("POST", "/teams/full/spaces", { name: "a-space-with-as-long-a-name-as-is-usual" });
  const access = { stripe: { default: "read", ask: ["POST /**"] } };
  const variables = { LONG: "x".repeat(500), HIDDEN: { value: "hidden-value", hidden: true } };
  await api("PUT", "/teams/full/environments/base", { auto_upgrade: true, network: { allow: [] }, access, variables, space_key: { enabled: true } });
  await api("PUT", "/teams/full/environments/base", { auto_upgrade: false, setup_script: "true" });
  const shell = await shellIn("a-space-with-as-long-a-name-as-is-usual");
  await shell(`curl http://${"h".repeat(60)}.example.test/${"p".repeat(900)}; ${STRIPE}/${"p".repeat(900)} -d ${"b".repeat(5000)} --max-time 2`);
  const shapes = await auditAll(await signIn(), "/teams/full");
  assert.ok(shapes.size > 35, [...shapes].join("\n"));
});

scenario("every page of an empty team passes for a member, as do the pages around it", async (signIn) => {
  await newTeam("bare");
  const member = await signIn((await api("POST", "/teams/bare/members", { name: "reader", role: "member" })).token);
  assert.ok((await auditAll(member, "/teams/bare")).size > 14);
  await member.open("/teams");
  await member.audit();
  await member.press("Sign out");
  await member.sees("paste your token");
  await member.audit();
});
