import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { type AddressInfo, connect, type Socket } from "node:net";
import { join } from "node:path";
import { Child } from "../../src/playground/child.ts";
import { LOOPBACK, reservePort } from "../../src/playground/ports.ts";
import { ECDSA, selfSigned } from "../identity/openssl.ts";
import { scratchDir } from "../support/scratch.ts";
import { tool } from "../support/tools.ts";

/** A real nginx that ends TLS. It serves the upstream under /fleet/link, and without the upgrade under /plain. */
export async function startNginx(upstream: string, moreLocations = "") {
  const binary = await tool("nginx");
  const dir = scratchDir("nginx");
  const port = await reservePort();
  const { certificate, key } = await selfSigned(ECDSA, `subjectAltName=IP:${LOOPBACK}`);
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((use) => `${use}_temp_path ${use};`);
  writeFileSync(
    join(dir, "nginx.conf"),
    `daemon off; master_process off; pid nginx.pid; error_log stderr;
    events {}
    http {
      access_log off; ${temporary.join(" ")}
      server {
        listen ${port.address} ssl;
        ssl_certificate ${certificate};
        ssl_certificate_key ${key};
        location = /fleet/link {
          proxy_pass http://${upstream};
          proxy_http_version 1.1;
          proxy_set_header Upgrade $http_upgrade;
          proxy_set_header Connection upgrade;
        }
        location = /plain { proxy_pass http://${upstream}; }
        ${moreLocations}
        location / { return 404; }
      }
    }`,
  );
  const command = [binary, "-p", dir, "-c", "nginx.conf", "-e", "stderr"];
  const nginx = new Child("nginx", command, { logFile: join(dir, "nginx.log") });
  await nginx.until(() => accepts(port.number), new AbortController().signal);
  return {
    address: port.address,
    caFile: certificate,
    close: () => nginx.stop("SIGKILL").then(port.release),
  };
}

async function accepts(port: number) {
  const socket = connect(port, LOOPBACK);
  return once(socket, "connect")
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}

/** An HTTP proxy that tunnels to loopback ports for one user. `asked` has the target of every CONNECT. */
export async function startConnectProxy(user: string, password: string) {
  const asked: string[] = [];
  const sockets = new Set<Socket>();
  const server = createServer().on("connect", (request, client: Socket) => {
    asked.push(request.url ?? "");
    sockets.add(client.on("error", () => {}));
    if (request.headers["proxy-authorization"] !== `Basic ${btoa(`${user}:${password}`)}`) {
      client.end("HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n");
      return;
    }
    const target = connect(Number(request.url?.split(":").at(-1)), LOOPBACK, () => {
      client.write("HTTP/1.1 200 Connection established\r\n\r\n");
      client.pipe(target).pipe(client);
    });
    target.on("error", () => client.destroy());
    client.on("close", () => target.destroy());
  });
  await once(server.listen(0, LOOPBACK), "listening");
  const address = `${LOOPBACK}:${(server.address() as AddressInfo).port}`;
  return {
    asked,
    address,
    url: (given = password) => `http://${user}:${encodeURIComponent(given)}@${address}`,
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
