// SPDX-License-Identifier: UNLICENSED
pragma solidity ^0.8.0;

interface Factory {
    function createPool(address one, address other, uint24 fee) external returns (Pool);
}

interface Pool {
    function token0() external view returns (Coin);
    function token1() external view returns (Coin);
    function initialize(uint160 price) external;
    function mint(address owner, int24 low, int24 high, uint128 amount, bytes calldata) external;
    function swap(address to, bool sellsToken0, int256 amount, uint160 limit, bytes calldata) external;
}

// Anyone can pay with it, out of nothing.
contract Coin {
    mapping(address => uint256) public balanceOf;

    function transfer(address to, uint256 amount) external returns (bool) {
        balanceOf[to] += amount;
        return true;
    }
}

// Opens Uniswap V3 pools, and trades in the newest.
contract Trader {
    Pool private pool;

    function open(Factory factory) external {
        pool = factory.createPool(address(new Coin()), address(new Coin()), 3000);
        pool.initialize(2 ** 96);
        pool.mint(address(this), -6000, 6000, 1e30, "");
    }

    function sell(int256 amount) external {
        pool.swap(msg.sender, true, amount, 2 ** 64, "");
    }

    function uniswapV3MintCallback(uint256 owed0, uint256 owed1, bytes calldata) external {
        pool.token0().transfer(msg.sender, owed0);
        pool.token1().transfer(msg.sender, owed1);
    }

    function uniswapV3SwapCallback(int256 owed0, int256, bytes calldata) external {
        pool.token0().transfer(msg.sender, uint256(owed0));
    }
}
