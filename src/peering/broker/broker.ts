import type { KubeClient } from "../../kube/client.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { Store } from "../../state/store.ts";
import { Book } from "./book.ts";
import { Booker, type BookerOptions } from "./booking.ts";
import { type Providers, Sweeper } from "./sweeping.ts";
import { Tender } from "./tending.ts";

interface BrokerOptions extends BookerOptions, Providers {
  client: KubeClient;
  store: Store;
}

/** On the root. Booking never talks to a provider, so one that hangs cannot hold it up. */
export function startBroker(options: BrokerOptions, runtime: Runtime): void {
  const book = new Book(options.client, runtime);
  new Booker(book, options, runtime);
  new Tender(book, new Sweeper(options, options.store, runtime), options, runtime);
}
