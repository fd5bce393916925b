#pragma once

#include <memory>
#include <string>

#include "config/resources.h"
#include "connector/source.h"
#include "evm/calls/contract_reader.h"
#include "evm/chain/chain.h"
#include "evm/datasets/table.h"

namespace penstock::sources {

struct ChainDataset {
  std::string stream;
  connector::SourceShape shape;
  evm::Table table;
  bool starts_at_latest = false;
  config::Resources resources;
  std::shared_ptr<evm::ContractReader> contracts;
};

// Presents a chain's table to the engine. Each reader follows the chain on a thread of its own.
std::unique_ptr<connector::Source> make_chain_source(ChainDataset dataset,
                                                     std::shared_ptr<evm::Chain> chain);

}  // namespace penstock::sources
