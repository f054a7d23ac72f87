import { once } from "node:events";
import { createServer } from "node:net";
import { expect, test } from "vitest";
import { LOOPBACK, reservePort } from "../../src/playground/ports.ts";

test("reserved ports differ even while nothing listens on them, and a server can then use one", async () => {
  // Among this many, chance alone would almost surely repeat a number.
  const ports = [];
  for (let count = 0; count < 500; count++) ports.push(await reservePort());
  expect(new Set(ports.map((port) => port.number)).size).toBe(500);

  const server = createServer().listen(ports[0].number, LOOPBACK);
  await once(server, "listening");
  server.close();
  for (const port of ports) port.release();
});
