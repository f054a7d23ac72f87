import { ApiError, TransportError } from "../kube/errors.ts";
import { PluginError } from "../kube/exec-plugin.ts";
import { messageOf } from "../runtime/errors.ts";

/** Why a request failed, in words for the page. What a credential plugin prints may hold a token or a login code. */
export function reasonOf(error: unknown): string {
  if (error instanceof TransportError && error.cause instanceof PluginError) {
    return "the kubeconfig's credential plugin failed; run kubectl to see why";
  }
  if (error instanceof ApiError && error.status === 401) {
    return "it no longer accepts the credentials; log in again, and restart the dashboard";
  }
  return messageOf(error);
}
