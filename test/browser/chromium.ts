import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { type Browser, chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";

const NAMES = ["chromium", "chromium-browser", "google-chrome"];

/** One headless Chromium for a file. Gives the function that opens a page for one test. */
export function sharedChromium() {
  let browser: Browser;
  beforeAll(async () => {
    const places = (process.env.PATH ?? "").split(delimiter).flatMap((dir) => NAMES.map((name) => join(dir, name)));
    const executablePath = places.find(existsSync) ?? expect.fail(`this needs one of ${NAMES.join(", ")} on PATH`);
    // Whatever the browser itself would fetch, no name resolves.
    const args = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server", "--disable-gpu"];
    browser = await chromium.launch({ executablePath, args });
  });
  afterAll(() => browser?.close());

  /** The test fails if the page throws, breaks its own policy, or asks for anything from elsewhere. */
  return async function open(url: string, options = {}) {
    const page = await browser.newPage({ viewport: { width: 1280, height: 720 }, reducedMotion: "reduce", ...options });
    const faults: string[] = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (line) => line.text().includes("Content Security Policy") && faults.push(line.text()));
    page.on(
      "request",
      (request) => new URL(request.url()).origin !== new URL(url).origin && faults.push(request.url()),
    );
    const screenshot = async (name: string) => {
      const { SCREENSHOTS: dir } = process.env;
      if (dir) await page.screenshot({ path: join(dir, `${name.replace(/\W+/g, "-").slice(0, 40)}.png`) });
    };
    onTestFinished(async ({ task }) => {
      await screenshot(task.name);
      await page.context().close();
      expect(faults).toEqual([]);
    });
    await page.goto(url);
    return {
      page,
      screenshot,
      card: (name: string) => page.locator(`[data-key="${name}"]`),
      shows: (text: string | RegExp, selector = "body") =>
        expect.poll(async () => (await page.locator(selector).allInnerTexts()).join("\n")).toMatch(text),
      focused: () => page.evaluate(() => document.activeElement?.getAttribute("data-key")),
    };
  };
}
