import { natsStore } from "troupe/nats";
import { sharedNatsServer } from "../support/nats-server.ts";
import { storeContract } from "../support/store-contract.ts";

const newNamespace = sharedNatsServer();

storeContract(() => natsStore(newNamespace()));
