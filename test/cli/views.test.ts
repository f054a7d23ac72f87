import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { resultView } from "../../src/cli/result-view.ts";
import { printable } from "../../src/cli/terminal.ts";
import { treeLines } from "../../src/cli/tree-view.ts";
import { memberOf } from "../../src/views/member.ts";

const NOW = "2030-01-01T12:00:00Z";

describe("the tree", () => {
  const member = (path, status = {}) =>
    memberOf({
      metadata: { name: path.split("/").at(-1) },
      status: { path, phase: "Online", parent: path.split("/").at(-2), version: "1.0.0", ...status },
    });
  const offline = {
    type: "Ready",
    status: "False",
    message: "no heartbeat",
    lastTransitionTime: "2030-01-01T10:30:00Z",
  };
  const skew = { type: "ClockSkew", status: "True", message: "5m ahead" };
  const fleet = [
    member("root/us"),
    member("root/eu/c10", { parent: "us", conditions: [skew, { type: "MoveRefused", status: "False" }] }),
    member("root/eu/c2"),
    member("root/eu", { phase: "Offline", conditions: [offline] }),
    member("root"),
  ];

  test("shows each cluster at home, with what is wrong", () => {
    expect(treeLines(fleet, Date.parse(NOW))).toEqual([
      "CLUSTER       STATE     VERSION   NOTES",
      "root          Online    1.0.0",
      "├── eu        Offline   1.0.0     offline for 1h30m: no heartbeat",
      "│   ├── c2    Online    1.0.0",
      "│   └── c10   Online    1.0.0     adopted by us; ClockSkew: 5m ahead",
      "└── us        Online    1.0.0",
    ]);
  });

  test("of a selection has only the selected and the way to them", () => {
    const rows = treeLines(fleet, Date.parse(NOW), new Set(["c2"])).map((line) => line.match(/\w+ +(yes|-)/)?.[0]);
    expect(rows.slice(1).map((row) => row.replace(/ +/, " "))).toEqual(["root -", "eu -", "c2 yes"]);
  });

  test("shows every cluster once, whatever their homes say", () => {
    fc.assert(
      fc.property(fc.array(fc.nat(9), { minLength: 1, maxLength: 8 }), (homes) => {
        const members = homes.map((home, index) =>
          memberOf({ metadata: { name: `c${index}` }, spec: { parent: `c${home}` } }),
        );
        const names = treeLines(members, 0).flatMap((line) => line.match(/c\d/) ?? []);
        expect(names.sort()).toEqual(members.map(({ name }) => name));
      }),
      { seed: 1 },
    );
  });
});

describe("results", () => {
  const ok = (body) => ({ state: "Succeeded", code: 200, body, timestamp: NOW });
  const view = (results, options = {}) =>
    resultView(new Map(Object.entries(results)), { brief: false, write: false, ...options });

  test("that are equal are shown once, and failures last", () => {
    const body = JSON.stringify({ kind: "Status", status: "Failure", message: "no such pod" });
    const results = {
      a: { state: "Failed", code: 404, body, timestamp: NOW },
      b: { state: "Skipped", message: "it is offline", timestamp: NOW },
      c10: ok('{"a":1,"managedFields":[]}'),
      c2: { ...ok('{"a":1,"managedFields":[]}'), timestamp: "2030-01-01T12:00:09Z" },
      d: { ...ok('{"a":'), truncated: true },
    };
    expect(view(results).lines.join("\n")).toBe(`c2, c10: Succeeded (200 OK)
  {
    "a": 1
  }

d: Succeeded (200 OK)
  {"a":
  ... the body was too large, and was cut

a: Failed (404 Not Found)
  no such pod

b: Skipped
  it is offline`);
  });

  test("keep every digit of a large number", () => {
    expect(view({ a: ok('{"n":9007199254740993}') }).lines).toContain('  {"n":9007199254740993}');
  });

  test("in brief name the object that a write made, so that its copies group", () => {
    const made = (uid) => ok(JSON.stringify({ kind: "ConfigMap", metadata: { name: "x", namespace: "shop", uid } }));
    expect(view({ a: made(1), b: made(2) }, { brief: true, write: true })).toEqual({
      lines: ["a, b: Succeeded (200 OK)", "  ConfigMap shop/x"],
      shortened: true,
    });
  });

  test("in brief are short but hide no failure behind the successes", () => {
    const many = Object.fromEntries(
      Array.from({ length: 500 }, (_, index) => [`c${index}`, ok(`${index}\n`.repeat(50))]),
    );
    const results = { ...many, z: { state: "Unknown", timestamp: NOW } };
    const { lines, shortened } = view(results, { brief: true });
    expect(shortened).toBe(true);
    expect(lines.length).toBeLessThan(250);
    expect(lines).toContain("  ... 30 more lines");
    expect(lines.slice(-3)).toEqual([expect.stringContaining("and 478 more"), "", "z: Unknown"]);
    expect(view(results).lines.length).toBeGreaterThan(500 * 50);
  });
});

test("no character that a terminal obeys is printable", () => {
  expect(printable("\x1b]0;title\x07 \x9b2J \r\n \u202e é")).toBe(
    "\\u001b]0;title\\u0007 \\u009b2J \\u000d\\u000a \\u202e é",
  );
});
