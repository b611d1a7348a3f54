import { natsStore } from "troupe/nats";
import { sharedNatsServer } from "../support/nats-server.ts";
import { testStore } from "../support/store-contract.ts";

const newNamespace = sharedNatsServer();

testStore(() => natsStore(newNamespace()));
