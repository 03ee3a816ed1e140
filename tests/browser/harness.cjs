// What the browser tests share. tests/gateway/dashboard_browser.rs starts the gateway that they use.
const assert = require("node:assert/strict");
const { execFile } = require("node:child_process");
const { after, test } = require("node:test");
const { source: axe } = require("axe-core");
const { launch } = require("./chromium.cjs");

const { MOATGATE_URL: origin, MOATGATE_TOKEN: operator } = process.env;
let launching;
after(async () => (await launching)?.close());

async function api(method, path, body, token = operator) {
  const headers = { authorization: `Bearer ${token}` };
  const response = await fetch(`${origin}/api/v1${path}`, { method, headers, ...(body && { body: JSON.stringify(body) }) });
  const text = await response.text();
  return { status: response.status, ...(text && JSON.parse(text)) };
}

/** A team with an owner, whose token is returned. */
async function newTeam(name) {
  await api("POST", "/teams", { name });
  return (await api("POST", `/teams/${name}/members`, { name: `${name}-owner`, role: "owner" })).token;
}

/** A team with Stripe's key and the environment `web`, which its space of the team's name runs. */
async function withWeb(signIn, team, options) {
  const token = await newTeam(team);
  await api("PUT", `/teams/${team}/integrations/stripe`, { key: "sk_test_of_this_team_1111" });
  await api("GET", `/teams/${team}/environments`);
  await api("POST", `/teams/${team}/environments`, { name: "web" });
  await api("POST", `/teams/${team}/spaces`, { name: team, environment: "web" });
  const [owner, path] = [await signIn(token, options), `/teams/${team}/environments/web`];
  await owner.open(path);
  return { owner, path, token, manifest: () => api("GET", `/spaces/${team}/manifest`) };
}

/** A shell in a space, with the variables that it has now. It gives what a script prints. */
async function shellIn(space) {
  const env = { PATH: process.env.PATH, ...(await api("GET", `/spaces/${space}/manifest`)).variables };
  return (script) => new Promise((resolve) => execFile("sh", ["-c", script], { env }, (_, out, error) => resolve(out + error)));
}

class Person {
  constructor(page, problems) {
    Object.assign(this, { page, problems });
  }

  /** Inside the open dialog, if there is one. */
  get scope() {
    return this.page.locator("dialog[open], body:not(:has(dialog[open]))");
  }

  async open(path) {
    await this.page.goto(origin + path);
  }

  async press(name, within = this.scope) {
    const control = (role) => within.getByRole(role, { name, exact: true });
    const target = control("button").or(control("link")).or(within.locator("summary").getByText(name, { exact: true })).last();
    const opensDialog = (await target.getAttribute("data-dialog")) !== null;
    await target.click();
    if (opensDialog && this.hasScripts) await this.page.locator("dialog[open]").waitFor();
    await this.page.locator("[aria-busy]").waitFor({ state: "detached" });
  }

  /** Two clicks on one spot, whatever is there by the second. */
  async doubleClick(control, gap) {
    await control.click({ trial: true });
    const { x, y } = await control.boundingBox();
    await this.page.mouse.click(x + 8, y + 8);
    await this.page.waitForTimeout(gap);
    await this.page.mouse.click(x + 8, y + 8);
  }

  field(label) {
    return this.scope.getByLabel(label, { exact: true }).last();
  }

  async fill(fields) {
    for (const [label, value] of Object.entries(fields)) {
      const field = this.field(label);
      if (typeof value === "boolean") await field.setChecked(value);
      else if (value.label) await field.selectOption(value);
      else await field.fill(value);
    }
  }

  row(text) {
    return this.page.locator("tr, li").filter({ hasText: text });
  }

  async sees(text) {
    await this.page.getByText(text).locator("visible=true").first().waitFor();
  }

  /** The message that a field points to. */
  async errorOf(label) {
    const id = await this.scope.getByLabel(label, { exact: true }).and(this.page.locator("[aria-invalid]")).getAttribute("aria-describedby");
    return this.page.locator(`[id="${id}"]`).textContent();
  }

  async review() {
    await this.page.locator("#save").click();
    await this.page.locator("[aria-busy]").waitFor({ state: "detached" });
  }

  /** Saves an environment, after seeing these words in the review. */
  async save(version, ...reviewed) {
    await this.review();
    for (const text of reviewed) await this.page.locator("#review").getByText(text).first().waitFor();
    await this.press(`Save as v${version}`, this.page.locator("#review"));
    await this.sees(new RegExp(`Saved .* as v${version}`));
  }

  /** Checks the page as it is with axe-core, in light and wide and in dark and narrow. */
  async audit() {
    await this.page.evaluate(axe);
    for (const [colorScheme, width] of [["dark", 390], ["light", 1280]]) {
      await this.page.emulateMedia({ colorScheme });
      await this.page.setViewportSize({ width, height: 800 });
      const { violations } = await this.page.evaluate("axe.run({ rules: { 'target-size': { enabled: true } } })");
      const serious = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
      const found = serious.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`);
      if (await this.page.evaluate("document.documentElement.scrollWidth > innerWidth")) found.push("it scrolls sideways");
      this.problems.push(...found.map((problem) => `${this.page.url()} at ${width}: ${problem}`));
    }
  }
}

/** A test whose body signs people in. It fails on any error in the console, which is where a violation of the CSP shows too. */
function scenario(name, body) {
  test(name, { timeout: 240_000 }, async () => {
    const [browser, problems, contexts] = [await (launching ??= launch()), [], []];
    const signIn = async (token = operator, { javaScriptEnabled = true, ...options } = {}) => {
      contexts.push(await browser.newContext({ javaScriptEnabled, ...options }));
      const page = await contexts.at(-1).newPage();
      page.setDefaultTimeout(15_000);
      page.on("console", (message) => message.type() === "error" && problems.push(`${page.url()}: ${message.text()}`));
      page.on("pageerror", (error) => problems.push(`${page.url()}: ${error}`));
      const person = Object.assign(new Person(page, problems), { hasScripts: javaScriptEnabled });
      await person.open((await api("POST", "/sign-in-links", undefined, token)).path);
      await person.press("Sign in");
      await person.sees("Sign out");
      return person;
    };
    try {
      await body(signIn);
      assert.deepEqual(problems, []);
    } catch (error) {
      for (const page of contexts.flatMap((context) => context.pages())) console.log(page.url(), await page.locator("body").innerText());
      throw error;
    } finally {
      await Promise.all(contexts.map((context) => context.close()));
    }
  });
}

/** The stand-in answers this with the end of the key that it got. */
const STRIPE = 'curl -sS -H "Authorization: Bearer $STRIPE_API_KEY" https://api.stripe.com/v1/whose';

module.exports = { STRIPE, api, assert, newTeam, scenario, shellIn, withWeb };
