import { expect, test } from "vitest";
import { TARGET_EVENT_RATE, TargetEvents } from "../../../src/offload/source/target-events.ts";

test("a target that floods is held to its rate, repeats cost it nothing, and another target is still heard", () => {
  const said = new Set();
  let nowMs = 0;
  const record = (_pod, _type, _reason, text) => !said.has(text) && Boolean(said.add(text));
  const events = new TargetEvents({ record }, { monotonicMs: () => nowMs });
  const tell = (session, message) => events.show({}, session, { status: { events: [{ reason: "R", message }] } });
  const { burst, everyMs } = TARGET_EVENT_RATE;
  const [loud, quiet] = [{}, {}];

  for (let index = 0; index < 4 * burst; index++) tell(loud, `${Math.floor(index / 2)}`);
  expect(said.size).toBe(burst);
  tell(quiet, "other");
  nowMs += everyMs;
  for (const message of ["next", "too soon"]) tell(loud, message);
  expect([...said].slice(burst)).toEqual(["other", "next"]);
});
