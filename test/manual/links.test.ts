import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import Slugger from "github-slugger";
import { expect, test } from "vitest";
import { CHECKOUT } from "../support/executable.ts";
import { PAGES, tokensIn } from "./markdown.ts";

function linksIn(page) {
  return tokensIn(page, "link", "image")
    .filter(({ href }) => !/^[a-z]+:/.test(href))
    .map(({ href }) => {
      const [path, anchor] = href.split("#");
      return { page, href, file: path ? join(dirname(page), path) : page, anchor };
    });
}

function anchorsIn(page) {
  const slugger = new Slugger();
  return tokensIn(page, "heading").map(({ tokens }) => slugger.slug(tokens.map(({ text }) => text).join("")));
}

const links = PAGES.flatMap(linksIn);

test("every relative link leads to a file, and every anchor to a heading", () => {
  expect(links.filter(({ anchor }) => anchor).length).toBeGreaterThan(0);
  const anchors = new Map(PAGES.map((page) => [page, anchorsIn(page)]));
  const resolves = ({ file, anchor }) =>
    existsSync(join(CHECKOUT, file)) && (anchor === undefined || anchors.get(file)?.includes(anchor));
  expect(links.filter((link) => !resolves(link)).map(({ page, href }) => `${page}: ${href}`)).toEqual([]);
});

test("the README leads to every page", () => {
  const listed = ["README.md", ...linksIn("README.md").map(({ file }) => file)];
  expect(PAGES.filter((page) => !listed.includes(page))).toEqual([]);
});

test("every npm script that a page names exists", () => {
  const read = (file) => readFileSync(join(CHECKOUT, file), "utf8");
  const named = PAGES.flatMap((page) => read(page).match(/(?<=npm run )[\w:]+|(?<=npm )(start|test)\b/g) ?? []);
  expect(named).toContain("start");
  const { scripts } = JSON.parse(read("package.json"));
  expect(named.filter((name) => !scripts[name])).toEqual([]);
});
