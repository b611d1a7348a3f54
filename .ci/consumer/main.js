import { openai } from "troupe";
import { scriptedModel } from "troupe/testing";

console.log(`The installed package runs: ${openai("gpt-5").id}, ${scriptedModel(["Hello."]).id}`);
