// Takes the README's screenshots from the demo. With a folder as its argument, it puts every page there instead:
// empty and full, light and dark, wide and narrow. docs/dashboard.md has the command.
const { spawn } = require("node:child_process");
const { createInterface } = require("node:readline");
const { launch } = require("./chromium.cjs");

const PAGES = ["", "spaces", "activity", "approvals", "usage", "environments", "ai", "integrations", "keys", "members", "settings"];
const FULL = ["agents", "agents/spaces", "agents/versions", "agents/versions/2", "agents/hosts", "agents/upgrade"]
  .map((rest) => `environments/${rest}`)
  .concat(PAGES, ["spaces/write-docs", "spaces/+", "integrations/aws", "activity/past-1-1", "approvals?state=denied"]);
const EMPTY = PAGES.concat(["", "/spaces", "/hosts"].map((rest) => `environments/base${rest}`));

async function signIn(browser, link) {
  const page = await (await browser.newContext()).newPage();
  await page.goto(link);
  await page.getByRole("button", { name: "Sign in" }).click();
  await page.getByRole("button", { name: "Sign out" }).waitFor();
  return page;
}

async function shoot(page, url, path, { width, height = 800, colorScheme, fullPage = true }) {
  await page.setViewportSize({ width, height });
  await page.emulateMedia({ colorScheme });
  await page.goto(new URL(url, page.url()).href);
  await page.screenshot({ path, fullPage });
}

async function main(folder) {
  const demo = spawn("target/debug/examples/demo", { stdio: ["ignore", "pipe", "inherit"] });
  const [browser, links] = [await launch(), []];
  try {
    for await (const line of createInterface(demo.stdout)) {
      links.push(...(line.match(/http:\S+/) ?? []));
      if (line.startsWith("Ctrl-C")) break;
    }
    const [owner, operator] = [await signIn(browser, links[0]), await signIn(browser, links[1])];
    await owner.waitForTimeout(2000);
    if (!folder) {
      await shoot(owner, "/teams/acme", "docs/images/overview.png", { width: 1200, height: 760, colorScheme: "light", fullPage: false });
      return;
    }
    for (const [page, team, paths] of [[owner, "acme", FULL], [operator, "fresh", EMPTY]]) {
      for (const path of paths) {
        for (const width of [1280, 390]) {
          for (const colorScheme of ["light", "dark"]) {
            const name = `${team}-${path.replace(/\W+/g, "_") || "overview"}-${width}-${colorScheme}.png`;
            await shoot(page, `/teams/${team}${path && "/"}${path}`, `${folder}/${name}`, { width, colorScheme });
          }
        }
      }
    }
  } finally {
    await browser.close();
    demo.kill("SIGINT");
  }
}

void main(process.argv[2]);
