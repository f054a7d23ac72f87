import type { Agent, RequestOptions } from "node:https";
import { serviceAccounts } from "../../api/core.ts";
import type { Peering } from "../../api/peering.ts";
import { seal } from "../../identity/sealing.ts";
import type { KubeClient } from "../../kube/client.ts";
import type { Clock } from "../../runtime/clock.ts";
import { credentialContext } from "../exchange.ts";

const LIFETIME_SECONDS = 3600;
/** Early, so that an outage of up to two thirds of its life costs the consumer nothing. */
const RENEW_AFTER_MS = (LIFETIME_SECONDS * 1000) / 3;

interface CredentialOptions {
  client: KubeClient;
  clock: Clock;
  /** The daemon's, where the service account lives. */
  namespace: string;
  provider: string;
  peer: string;
}

/** The short-lived kubeconfig by which a consumer outside the tree reaches this cluster, sealed to its daemon. */
export class ReturnCredential {
  readonly account: string;
  readonly user: string;
  readonly #options: CredentialOptions;
  #issued: { settings: string; sealed: string; renewAtMs: number } | undefined;

  constructor(options: CredentialOptions) {
    this.#options = options;
    this.account = `peer-${options.peer}`;
    this.user = `system:serviceaccount:${options.namespace}:${this.account}`;
  }

  async current({ returnServer: server, returnCA }: Peering["spec"], recipient: string): Promise<string> {
    const { client, clock, namespace, provider } = this.#options;
    const account = await client.resource(serviceAccounts, namespace).get(this.account);
    const settings = JSON.stringify([server, returnCA, recipient, account?.metadata.uid]);
    if (this.#issued?.settings === settings && clock.monotonicMs() < this.#issued.renewAtMs) return this.#issued.sealed;
    const { status } = await client.json<{ status: { token: string } }>({
      method: "POST",
      path: `/api/v1/namespaces/${namespace}/serviceaccounts/${this.account}/token`,
      body: {
        apiVersion: "authentication.k8s.io/v1",
        kind: "TokenRequest",
        spec: { expirationSeconds: LIFETIME_SECONDS },
      },
    });
    const own: RequestOptions = await client.connection.requestOptions();
    const ca = [returnCA ?? own.ca ?? (own.agent as Agent | undefined)?.options.ca ?? []].flat().join("\n");
    const kubeconfig = {
      apiVersion: "v1",
      kind: "Config",
      "current-context": provider,
      contexts: [{ name: provider, context: { cluster: provider, user: provider } }],
      clusters: [
        {
          name: provider,
          cluster: { server, "certificate-authority-data": ca ? Buffer.from(ca).toString("base64") : undefined },
        },
      ],
      users: [{ name: provider, user: { token: status.token } }],
    };
    const sealed = seal(Buffer.from(JSON.stringify(kubeconfig)), recipient, credentialContext(provider));
    this.#issued = { settings, sealed, renewAtMs: clock.monotonicMs() + RENEW_AFTER_MS };
    return sealed;
  }
}
