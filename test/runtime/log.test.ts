import { pino } from "pino";
import { expect, test } from "vitest";
import { systemClock } from "../../src/runtime/clock.ts";
import { quietWarnings, REPEAT_AFTER_MS, VARIANTS_PER_MESSAGE } from "../../src/runtime/log.ts";

function setUp() {
  const lines: string[] = [];
  const time = { ms: 0 };
  const log = pino({ level: "info" }, { write: (line) => lines.push(JSON.parse(line).msg) });
  return { lines, time, warn: quietWarnings(log, { ...systemClock, monotonicMs: () => time.ms }) };
}

test("an error that lasts is logged once in five minutes, though the port in its cause changes", () => {
  const { lines, time, warn } = setUp();
  for (; time.ms <= REPEAT_AFTER_MS * 2; time.ms += 1000) {
    warn({ cause: `read tcp 127.0.0.1:${30_000 + time.ms / 1000}: connection reset` }, "cannot read");
  }
  expect(lines).toHaveLength(3);
});

test("another cause is logged at once", () => {
  const { lines, warn } = setUp();
  for (const cause of ["HTTP 503", "HTTP 403", "HTTP 503"]) warn({ cause }, "cannot read");
  expect(lines).toHaveLength(2);
});

test("a thousand objects that fail alike take ten lines, and do not hide another message", () => {
  const { lines, warn } = setUp();
  for (let key = 0; key < 1000; key++) warn({ key, cause: "refused" }, "cannot reconcile");
  warn({ cause: "full" }, "cannot save");
  expect(lines).toEqual([...Array(VARIANTS_PER_MESSAGE).fill("cannot reconcile"), "cannot save"]);
});
