import { Authenticator } from "../../kube/authentication.ts";
import { Authorizer } from "../../kube/authorization.ts";
import type { KubeClient } from "../../kube/client.ts";
import { ApiError } from "../../kube/errors.ts";
import { forward } from "../../kube/proxy.ts";
import type { Call } from "../../kube/serving.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { Offloader } from "../source/offloader.ts";

const ROUTE = /^\/(containerLogs|exec|attach|portForward)\/([a-z0-9-]+)\/([a-z0-9.-]+)(?:\/([a-z0-9-]+))?(?:\?(.*))?$/;
/** What metrics-server and Prometheus ask of every node. A virtual one has nothing to measure, which is no failure. */
const METRICS = /^\/metrics(\/(resource|cadvisor|probes|slis))?(\?|$)/;

const SUBRESOURCES: Record<string, string> = {
  containerLogs: "log",
  exec: "exec",
  attach: "attach",
  portForward: "portforward",
};
/** A kubelet and an API server have different names for the same options. */
const PARAMETERS = new Map([
  ["input", "stdin"],
  ["output", "stdout"],
  ["error", "stderr"],
  ["port", "ports"],
]);

/** Answers for the virtual nodes as their kubelet, by passing logs, exec, attach and port-forward on to the target. */
export class KubeletApi {
  readonly #offloader: Offloader;
  readonly #authenticator: Authenticator;
  readonly #authorizer: Authorizer;

  constructor(client: KubeClient, offloader: Offloader, runtime: Runtime) {
    this.#offloader = offloader;
    this.#authenticator = new Authenticator(client, runtime);
    this.#authorizer = new Authorizer(client, runtime.clock);
  }

  async handle(call: Call): Promise<void> {
    const { request } = call;
    const user = await this.#authenticator.authenticate(request);
    if (!user) throw new ApiError(401, "Unauthorized", "Unauthorized");
    if (METRICS.test(request.url ?? "")) {
      call.response.writeHead(200, { "content-type": "text/plain; version=0.0.4" }).end();
      return;
    }
    const [, action = "", namespace = "", pod = "", container, query] = ROUTE.exec(request.url ?? "") ?? [];
    const subresource = SUBRESOURCES[action];
    if (!subresource)
      throw new ApiError(404, "NotFound", "a virtual node serves only logs, exec, attach and port-forward");

    // As a kubelet does, by the right on nodes/proxy. Anything but logs needs create, even as a WebSocket's GET.
    const located = this.#offloader.locate(namespace, pod);
    const verb = subresource === "log" ? "get" : "create";
    const right = { verb, group: "", resource: "nodes", subresource: "proxy", name: located?.destination.node };
    if (!(await this.#authorizer.allows(user, right))) {
      throw new ApiError(403, "Forbidden", `User ${JSON.stringify(user.username)} cannot ${verb} nodes/proxy`);
    }
    if (!located) throw new ApiError(404, "NotFound", `pod ${namespace}/${pod} is not on a virtual node`);
    const { node, remote } = located.destination;
    if (!remote) throw new ApiError(503, "ServiceUnavailable", `the target of ${node} is not connected`);

    const parameters = new URLSearchParams(
      [...new URLSearchParams(query)].map(([name, value]): [string, string] => [PARAMETERS.get(name) ?? name, value]),
    );
    if (container !== undefined && subresource !== "portforward") parameters.set("container", container);
    const path = `/api/v1/namespaces/${namespace}/pods/${located.delegateName}/${subresource}?${parameters}`;
    await forward(call, { connection: remote.client.connection, name: `the target of ${node}`, path });
  }
}
